"""Errors of the command line itself."""

from tocsin_system.errors import TocsinError


class CliError(TocsinError):
    """Bad input or usage."""
