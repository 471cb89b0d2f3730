"""The bytes of reports and ballots.

A score is two signed bytes: the change in benign loss and the change in attack loss, each as a level on a
coarse logarithmic scale. Below zero is better. Every byte string of the right length means something.
"""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass

SCORE_BYTES = 2
STEPS = 3
BALLOT_BYTES = STEPS * SCORE_BYTES

MAX_LEVEL = 16
_ABSTAIN = -128
_FLAG = 127
_SMALLEST_CHANGE = 0.002


@dataclass(frozen=True)
class Score:
    benign: int | None  # None: the scorer has no such flows
    attack: int | None
    flagged: bool = False  # the sum is out of range, or far larger than the others

    @property
    def total(self) -> int:
        return MAX_LEVEL if self.flagged else _clip((self.benign or 0) + (self.attack or 0))


FLAGGED = Score(None, None, flagged=True)


def level_of(change: float) -> int:
    """Two levels for each doubling, so that one scale serves the first round and the thousandth."""
    return _clip(round(math.copysign(2 * math.log2(1 + abs(change) / _SMALLEST_CHANGE), change)))


def encode_scores(scores: Iterable[Score]) -> bytes:
    def byte(level: int | None) -> int:
        return _ABSTAIN if level is None else _clip(level)

    pairs = ((_FLAG, _FLAG) if s.flagged else (byte(s.benign), byte(s.attack)) for s in scores)
    return b"".join(struct.pack("bb", *pair) for pair in pairs)


def decode_report(data: bytes) -> list[Score]:
    """One score for each cohort."""

    def level(byte: int) -> int | None:
        return None if byte == _ABSTAIN else _clip(byte)

    return [
        FLAGGED if benign == _FLAG else Score(level(benign), level(attack))
        for benign, attack in struct.iter_unpack("bb", data)
    ]


def decode_ballot(data: bytes) -> list[Score]:
    """One score for each candidate, shortest step first."""
    return decode_report(data)


def _clip(level: int) -> int:
    return max(-MAX_LEVEL, min(MAX_LEVEL, level))
