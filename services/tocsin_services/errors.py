"""Errors of this package."""

from tocsin_system.errors import TocsinError


class ServiceError(TocsinError):
    """An outside program cannot be installed, started or reached."""
