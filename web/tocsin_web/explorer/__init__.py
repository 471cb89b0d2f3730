"""A read-only web view of a federation, live or from a bundle."""
