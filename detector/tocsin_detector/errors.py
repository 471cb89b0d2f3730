"""Errors of the detector."""

from tocsin_system.errors import TocsinError


class DetectorError(TocsinError):
    """A bad log, model file or setting. The message is one sentence that names the cause."""
