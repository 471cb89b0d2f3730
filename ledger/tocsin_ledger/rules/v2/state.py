"""What contracts/Rounds.sol holds. Sets of sites and of cohorts are bitmaps."""

from dataclasses import dataclass, field

from tocsin_ledger.rules.v2.types import Standing
from tocsin_ledger.rules.v2.verifier import Case
from tocsin_ledger.terms import Phase, Shape, Terms, bitmap_of, sites_of


@dataclass
class Play:
    """What is forgotten when the next round starts."""

    sites: int = 0
    cohorts: list[int] = field(default_factory=list)
    scorers: int = 0
    keyed: int = 0
    threshold: int = 0
    commitments: dict[int, tuple[int, int]] = field(default_factory=dict)
    """By site."""
    absent: int = 0
    marks: dict[int, tuple[int, int]] = field(default_factory=dict)
    digests: dict[int, bytes] = field(default_factory=dict)
    """Of the opened sums, by cohort."""
    pledges: dict[int, bytes] = field(default_factory=dict)
    scores: dict[int, bytes] = field(default_factory=dict)
    """The reports, and then the ballots."""
    candidates: dict[int, tuple[bytes, ...]] = field(default_factory=dict)
    withheld: int = 0
    verdicts: list[int] = field(default_factory=list)
    weights: list[int] = field(default_factory=list)
    aside: int = 0

    @property
    def largest(self) -> int:
        return max(map(int.bit_count, self.cohorts))

    def vouched(self, late: int = 0) -> int:
        """The whole cohorts that a majority has posted totals for, or would have with `late` more."""
        marked = [invalid | unfetched for invalid, unfetched in self.marks.values()]
        return bitmap_of(
            cohort
            for cohort, roster in enumerate(self.cohorts)
            if not roster & self.absent and late + sum(not m & roster for m in marked) >= self.threshold
        )

    def disputed(self) -> int:
        """The whole cohorts with a site that some keyholder has marked as invalid, and none that a majority has."""
        spoilt = self.absent | self.blame()[1]
        return bitmap_of(
            cohort
            for cohort, roster in enumerate(self.cohorts)
            if not roster & spoilt and any(invalid & roster for invalid, _ in self.marks.values())
        )

    def blame(self) -> tuple[int, int]:
        """The senders that missed the round, and those whose updates were invalid."""

        def by_majority(marks: list[int]) -> int:
            senders = sites_of(sum(self.cohorts) & ~self.absent)
            return bitmap_of(s for s in senders if sum(mark >> s & 1 for mark in marks) >= self.threshold)

        invalid = by_majority([invalid for invalid, _ in self.marks.values()])
        marked = by_majority([invalid | unfetched for invalid, unfetched in self.marks.values()])
        return self.absent | marked & ~invalid, invalid


@dataclass
class Machine:
    contract: str
    terms: Terms
    shape: Shape
    model: bytes
    model_round: int = 0
    recipes: list[bytes] = field(default_factory=list)
    """The hashes of those of the models that stand, oldest first."""
    cases: dict[int, Case] = field(default_factory=dict)
    checkpointed: int = 0
    round: int = 0
    phase: Phase = Phase.IDLE
    revealing: bool = False
    deadline: int = 0
    started_at: int = 0
    due: int = 0
    awaited: int = 0
    """Of those due, the ones that the stage still waits for."""
    acted: int = 0
    regroups: int = 0
    standings: list[Standing] = field(default_factory=list)
    play: Play = field(default_factory=Play)
