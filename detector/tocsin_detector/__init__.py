"""Flows, features, models, training and alerts."""
