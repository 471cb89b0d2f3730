"""Errors of this package."""

from tocsin_system.errors import TocsinError


class NodeError(TocsinError):
    """A member's directory, settings or keys do not allow what was asked."""
