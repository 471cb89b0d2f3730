"""A federation's state, as its events tell it."""
