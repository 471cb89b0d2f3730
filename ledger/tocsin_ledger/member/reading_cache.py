"""What a member has checked of the ledger, kept so that a start does not check a year of rounds again.

It is a cache and not a format: another release, federation or endpoint does not use it, and it may be deleted.
"""

import hashlib
import io
import logging
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tocsin_ledger.member.reading import LedgerReading
from tocsin_system.files import write_durably

log = logging.getLogger(__name__)

SAVE_EVERY = 1000
"""Transactions, and so the most that a start has to check again."""

_PLAIN_DATA = (
    "tocsin_ledger.record.",
    "tocsin_ledger.rules.",
    "tocsin_ledger.terms.",
    "tocsin_ledger.blobs.blob.",
    "tocsin_ledger.member.reading.",
    "tocsin_ledger.member.endpoint_checks.",
)
_CONTAINERS = ("collections.deque", "collections.Counter")


class RecordUnpickler(pickle.Unpickler):
    """Builds the ledger's own records and nothing else, so the file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" in _CONTAINERS or (f"{module}.".startswith(_PLAIN_DATA) and "." not in name):
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")


class ReadingCache:
    def __init__(self, path: Path, basis: object) -> None:
        """`basis` is all that a reading depends on besides the code."""
        self._path, self._basis = path, ascii(basis).encode()
        self._saved: int | None = None

    def load(self) -> LedgerReading | None:
        self._saved = None
        try:
            stored = self._path.read_bytes()
            if stored[:32] != self._seal(stored[32:]):
                return None
            reading: LedgerReading = RecordUnpickler(io.BytesIO(stored[32:])).load()
        except OSError:
            return None
        except pickle.UnpicklingError as error:
            log.warning("Reading the whole ledger, since %s cannot be used: %s.", self._path, error)
            return None
        self._saved = reading.played
        return reading

    def keep_up(self, reading: LedgerReading) -> None:
        if not 0 <= reading.played - (self._saved or 0) < SAVE_EVERY:
            self._saved, data = reading.played, pickle.dumps(reading, pickle.HIGHEST_PROTOCOL)
            with suppress(OSError):
                write_durably(self._path, self._seal(data) + data)

    def discard(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _seal(self, data: bytes) -> bytes:
        return hashlib.sha256(_code() + self._basis + data).digest()


@cache
def _code() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()
