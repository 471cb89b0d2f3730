"""The bytes of reports and ballots.

A score is four signed levels and a byte of marks. Below zero is better. Every byte string of the right length
means something.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass

_LAYOUT = struct.Struct("bbbbB")
SCORE_BYTES = _LAYOUT.size
STEPS = 4
BALLOT_BYTES = STEPS * SCORE_BYTES

MAX_LEVEL = 127
UNITS_PER_NAT = 3_600  # a level l stands for l * |l| units: fine near zero, coarse far from it
_ABSTAIN = -128
_FLAGGED, _STUCK = 1, 2


@dataclass(frozen=True)
class Score:
    """A level is None where the scorer has no such flows."""

    benign: int | None  # the change in loss: at a short step along a cohort's mean, or at a candidate
    attack: int | None
    flagged: bool = False  # the sum is out of range, or longer than honest updates can add up to
    benign_margin: int | None = None  # the margin lost per step along it; ballots leave this and the rest out
    attack_margin: int | None = None
    stuck: bool = False  # the model is still poor here, and this cohort does little for it

    @property
    def total(self) -> float:
        """The change in loss, both kinds added."""
        return change_of(self.benign or 0) + change_of(self.attack or 0)


FLAGGED = Score(None, None, flagged=True)


def level_of(change: float) -> int:
    level = round(math.copysign(math.sqrt(abs(change) * UNITS_PER_NAT), change))
    return max(-MAX_LEVEL, min(MAX_LEVEL, level))


def change_of(level: float) -> float:
    return level * abs(level) / UNITS_PER_NAT


def encode_scores(scores: Iterable[Score]) -> bytes:
    return b"".join(
        _LAYOUT.pack(
            *(
                _ABSTAIN if level is None else level
                for level in (s.benign, s.attack, s.benign_margin, s.attack_margin)
            ),
            s.flagged * _FLAGGED | s.stuck * _STUCK,
        )
        for s in scores
    )


def decode_report(data: bytes) -> list[Score]:
    """One score for each cohort."""
    scores = []
    for *levels, marks in _LAYOUT.iter_unpack(data):
        benign, attack, benign_margin, attack_margin = (
            None if level == _ABSTAIN else level for level in levels
        )
        scores.append(
            Score(benign, attack, bool(marks & _FLAGGED), benign_margin, attack_margin, bool(marks & _STUCK))
        )
    return scores


def decode_ballot(data: bytes) -> list[Score]:
    """One score for each candidate, shortest step first."""
    return decode_report(data)
