"""What the rules take and give. contracts/rules/Types.sol declares the same, field for field."""

from collections.abc import Sequence
from dataclasses import dataclass

ABSENCES = 0x3F
MISSED = 0x40  # it sent nothing in the last round in which it was due
REGROUP = 0x80  # its cohort was broken up on suspicion, so it needs new partners


@dataclass(frozen=True)
class Standing:
    """All that the rules remember about a site."""

    trust: int  # the chance that the site is honest, out of TRUST_SCALE
    excluded: bool = False
    strikes: int = 0  # how often it has been excluded
    marks: int = 0  # MISSED and REGROUP, and in ABSENCES how often it has lately left or been rested
    back: int = 0  # the first round in which it may be dealt again, after exclusion or absence
    partners: int = 0  # bitmap of the sites that it has lately shared a cohort with


@dataclass(frozen=True)
class Report:
    """One scorer's bytes: its scores of the cohorts, or its ballot on the candidates."""

    site: int
    scores: bytes


@dataclass(frozen=True)
class Outcome:
    """What happened in a round, as far as trust depends on it."""

    cohorts: Sequence[int]
    missed: int  # bitmap of the sites that sent nothing
    invalid: int  # bitmap of the senders that a keyholder majority marked
    verdicts: Sequence[int]
    reports: Sequence[Report]
    ballots: Sequence[Report]
    step: int
