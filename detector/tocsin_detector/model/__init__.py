"""A model's weights and file, and the ways to run it."""
