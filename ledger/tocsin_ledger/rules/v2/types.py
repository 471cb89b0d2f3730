"""What the rules take and give. contracts/rules/Types.sol declares the same, field for field."""

from collections.abc import Sequence
from dataclasses import dataclass

from tocsin_ledger.rules.v1.types import Report

__all__ = ["Outcome", "Report", "Standing"]


@dataclass(frozen=True)
class Standing:
    """All that the rules remember about a site."""

    trust: int  # out of TRUST_SCALE
    excluded: bool = False
    strikes: int = 0  # how often it has been excluded
    back: int = 0  # the round in which its exclusion ends
    cohort: int = 0  # one more than the lowest site number in its cohort, or 0 if it has none
    loose: bool = False  # its cohort has lost a site, and no new roster has made up for that yet
    suspect: bool = False  # its cohort keeps doing harm, and is to be split
    muted: bool = False  # it cheated as a scorer, and scores no more until its trust is back
    absences: int = 0  # how many updates in a row it has failed to send
    harms: int = 0  # how many harmful cohorts it has been in, that no exclusion has explained


@dataclass(frozen=True)
class Outcome:
    """What happened in a round, as far as trust depends on it. Sets of sites are bitmaps."""

    sites: int  # those that the round was dealt from
    cohorts: Sequence[int]
    verdicts: Sequence[int]
    missed: int = 0  # sent nothing, or nothing that keyholders could fetch
    invalid: int = 0  # sent an update that a keyholder majority marked
    faulty: int = 0  # withheld its scores or its ballot, or named a false model
