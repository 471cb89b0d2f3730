"""Errors of the readers."""

from collections.abc import Sequence

from tocsin_detector.errors import DetectorError


class FlowError(DetectorError):
    """A log, label file or input setting that cannot be used."""


class UnknownFormatError(FlowError):
    """A file that holds no flows in any known format. In a directory such a file is passed over."""


class DamagedFileError(UnknownFormatError):
    """A file that could be read only so far. It stops nothing unless it is the only one."""


class OtherLogError(UnknownFormatError):
    """One of the logs that Zeek writes beside conn.log. These are expected, so they need no word each."""

    def __init__(self, message: str, kind: str = "other") -> None:
        super().__init__(message)
        self.kind = kind


class NoFlowsError(FlowError):
    """Every file was passed over."""


def lacking(format_name: str, columns: Sequence[str]) -> str:
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    return f"lacks columns that the format '{format_name}' needs: {', '.join(columns[:5])}{more}"
