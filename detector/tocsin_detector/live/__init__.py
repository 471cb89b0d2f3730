"""Detection that keeps running: following logs, surviving restarts and taking up new models."""
