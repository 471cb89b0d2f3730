"""Founding a federation and its device groups."""
