"""Errors of the detector."""


class DetectorError(Exception):
    """A bad log, model file or setting. The message is one sentence that names the cause."""
