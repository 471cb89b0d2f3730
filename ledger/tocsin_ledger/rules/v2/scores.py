"""The bytes of reports and ballots.

A score is two signed levels and a mark. Below zero is better. Every byte string of the right length means something.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass

from tocsin_ledger.rules.v1.scores import MAX_LEVEL, UNITS_PER_NAT, change_of, level_of

__all__ = ["MAX_LEVEL", "UNITS_PER_NAT", "change_of", "level_of"]

_LAYOUT = struct.Struct("bb?")
SCORE_BYTES = _LAYOUT.size
STEPS = 4
BALLOT_BYTES = STEPS * SCORE_BYTES
_ABSTAIN = -128


@dataclass(frozen=True)
class Score:
    """A level is the change in the scorer's loss, or None where it has no such flows."""

    benign: int | None
    attack: int | None
    flagged: bool = False  # the scorer objects

    @property
    def units(self) -> int:
        """Both changes added, in units of which UNITS_PER_NAT make a nat."""
        return sum(level * abs(level) for level in (self.benign, self.attack) if level)

    @property
    def total(self) -> float:
        """The same in nats."""
        return self.units / UNITS_PER_NAT


FLAGGED = Score(MAX_LEVEL, MAX_LEVEL, flagged=True)
"""For a sum that honest sites could not have made."""


def encode_scores(scores: Iterable[Score]) -> bytes:
    return b"".join(
        _LAYOUT.pack(*(_ABSTAIN if level is None else level for level in (s.benign, s.attack)), s.flagged)
        for s in scores
    )


def decode_report(data: bytes) -> list[Score]:
    """One score for each cohort."""
    return [
        Score(None if benign == _ABSTAIN else benign, None if attack == _ABSTAIN else attack, flagged)
        for benign, attack, flagged in _LAYOUT.iter_unpack(data)
    ]


def decode_ballot(data: bytes) -> list[Score]:
    """One score for each candidate, shortest step first."""
    return decode_report(data)
