"""Errors of the command line itself, and the sentence that a user is shown for any known error."""

from tocsin_detector.errors import DetectorError
from tocsin_ledger.errors import LedgerError
from tocsin_sealing.errors import SealingError


class CliError(Exception):
    """Bad input or usage. The message is one sentence, shown to the user as it is."""


KNOWN_ERRORS = (CliError, DetectorError, LedgerError, SealingError, OSError)


def sentence_of(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    return str(error)
