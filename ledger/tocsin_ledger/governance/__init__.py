"""Founding a federation, and changing its members and keys."""
