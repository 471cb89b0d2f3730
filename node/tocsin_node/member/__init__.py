"""A member's directory, and what it can learn from there."""

SETTINGS_FILE = "tocsin.toml"
