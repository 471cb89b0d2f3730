"""Errors of the readers."""

from tocsin_detector.errors import DetectorError


class FlowError(DetectorError):
    """A log, label file or input setting that cannot be used."""


class UnknownFormatError(FlowError):
    """A file that holds no flows in any known format. In a directory such a file is passed over."""
