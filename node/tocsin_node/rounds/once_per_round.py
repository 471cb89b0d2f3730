"""A site's promise to say one thing a round, kept on disk over crashes and chain rollbacks.

Two different updates for one round, or shares of two different products, would let others subtract one
sum from another and read a single site.
"""

from collections.abc import Callable
from pathlib import Path

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import LedgerError
from tocsin_system.files import write_durably

_TAG = b"tocsin journal 1\n"


class OncePerRound:
    """Holds the last entry only: a round before that one gets nothing."""

    def __init__(self, path: Path, what: str) -> None:
        self._path, self._what = path, what

    def once(self, number: int, subject: bytes, make: Callable[[], bytes]) -> bytes:
        """The bytes for this round, on disk before they are returned. `subject` is all that they answer to."""
        subject = sha256(subject)
        if entry := self._read():
            last, last_subject, data = entry
            if (last, last_subject) == (number, subject):
                return data
            if last >= number:
                raise LedgerError(
                    f"The chain was rolled back: this site has already given its {self._what} for round {last}, "
                    f"so it gives none until round {last + 1}."
                )
        data = make()
        body = _TAG + number.to_bytes(4) + subject + data
        write_durably(self._path, body + sha256(body), 0o600)
        return data

    def entry(self, number: int) -> bytes | None:
        stored = self._read()
        return stored[2] if stored and stored[0] == number else None

    def _read(self) -> tuple[int, bytes, bytes] | None:
        try:
            stored = self._path.read_bytes()
        except FileNotFoundError:
            return None
        body = stored[:-32]
        if not body.startswith(_TAG) or sha256(body) != stored[-32:]:
            raise LedgerError(f"{self._path} is damaged; delete it once the current round has ended.")
        body = body.removeprefix(_TAG)
        return int.from_bytes(body[:4]), body[4:36], body[36:]
