"""A site's promise to say one thing a round, kept on disk over crashes and chain rollbacks.

Two different updates for one round, or shares of two different products, would let others subtract one
sum from another and read a single site.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import LedgerError
from tocsin_system.files import write_durably

_TAG, _FIRST_TAG = b"tocsin journal 2\n", b"tocsin journal 1\n"
_SPAN = struct.Struct(">II")
MOST_SPANS = 4096


@dataclass(frozen=True)
class JournalEntry:
    number: int
    subject: bytes
    data: bytes
    answered: list[tuple[int, int]]
    """The first and last of each run of rounds that the site has answered."""


class OncePerRound:
    """Holds the last entry, and the numbers of the rounds before it: those get nothing again.

    It does not refuse every lower number, or one round shown from the far future would silence the site.
    """

    def __init__(self, path: Path, what: str) -> None:
        self._path, self._what = path, what

    def once(self, number: int, subject: bytes, make: Callable[[], bytes]) -> bytes:
        """The bytes for this round, on disk before they are returned. `subject` is all that they answer to."""
        subject, answered = sha256(subject), []
        if last := self._read():
            if (last.number, last.subject) == (number, subject):
                return last.data
            answered = last.answered
        for first, end in answered:
            if first <= number <= end:
                raise LedgerError(
                    f"The chain was rolled back: this site has already given its {self._what} for round {end}, "
                    f"so it gives none until round {end + 1}."
                )
        data, answered = make(), _joined([*answered, (number, number)])
        spans = len(answered).to_bytes(4) + b"".join(_SPAN.pack(*span) for span in answered)
        body = _TAG + spans + number.to_bytes(4) + subject + data
        write_durably(self._path, body + sha256(body), 0o600)
        return data

    def entry(self, number: int) -> bytes | None:
        last = self._read()
        return last.data if last and last.number == number else None

    def _read(self) -> JournalEntry | None:
        try:
            stored = self._path.read_bytes()
        except FileNotFoundError:
            return None
        tag, body = stored[: len(_TAG)], stored[len(_TAG) : -32]
        if tag not in (_TAG, _FIRST_TAG) or sha256(tag + body) != stored[-32:]:
            raise LedgerError(f"{self._path} is damaged; delete it once the current round has ended.")
        if tag == _FIRST_TAG:
            answered = [(0, int.from_bytes(body[:4]))]
        else:
            end = 4 + int.from_bytes(body[:4]) * _SPAN.size
            answered, body = list(_SPAN.iter_unpack(body[4:end])), body[end:]
        return JournalEntry(int.from_bytes(body[:4]), body[4:36], body[36:], answered)


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if joined and joined[-1][1] + 1 == first:
            first = joined.pop()[0]
        joined.append((first, last))
    if len(joined) > MOST_SPANS:
        # The rounds in the narrowest gap count as answered too, which is safe.
        at = min(range(len(joined) - 1), key=lambda i: joined[i + 1][0] - joined[i][1])
        joined[at : at + 2] = [(joined[at][0], joined[at + 1][1])]
    return joined
