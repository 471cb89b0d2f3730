"""The bytes of reports and ballots.

A score is two signed levels and a byte of marks. Below zero is better.
Every byte string of the right length means something.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

from tocsin_ledger.rules.v1.scores import MAX_LEVEL, UNITS_PER_NAT, change_of, level_of

__all__ = ["MAX_LEVEL", "UNITS_PER_NAT", "change_of", "level_of"]

_LAYOUT = struct.Struct("bbB")
SCORE_BYTES = _LAYOUT.size
STEPS = 4
BALLOT_BYTES = STEPS * SCORE_BYTES
_ABSTAIN = -128
_FLAGGED, _WORSE = 1, 2


@dataclass(frozen=True)
class Score:
    """A level is the change in the scorer's loss, or None where it has no such flows."""

    benign: int | None
    attack: int | None
    flagged: bool = False  # an objection: the scorer loses much, or its own traffic is newly misjudged
    worse: bool = False  # a cohort's sum does plain harm, or a candidate is worse than the scorer can accept

    @property
    def units(self) -> int:
        """Both changes added, in units of which UNITS_PER_NAT make a nat."""
        return sum(level * abs(level) for level in (self.benign, self.attack) if level)

    @property
    def total(self) -> float:
        """The same in nats."""
        return self.units / UNITS_PER_NAT


FLAGGED = Score(MAX_LEVEL, MAX_LEVEL, flagged=True, worse=True)
"""For a sum that honest sites could not have made."""


def encode_scores(scores: Iterable[Score]) -> bytes:
    return b"".join(
        _LAYOUT.pack(
            *(_ABSTAIN if level is None else level for level in (s.benign, s.attack)),
            s.flagged * _FLAGGED | s.worse * _WORSE,
        )
        for s in scores
    )


def decode_report(data: bytes) -> list[Score]:
    """One score for each cohort."""
    return [
        Score(_level(benign), _level(attack), bool(marks & _FLAGGED), bool(marks & _WORSE))
        for benign, attack, marks in _LAYOUT.iter_unpack(data)
    ]


def _level(byte: int) -> int | None:
    return None if byte == _ABSTAIN else byte


def decode_ballot(data: bytes) -> list[Score]:
    """One score for each candidate, shortest step first."""
    return decode_report(data)
