"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model.

It counts scorers and never adds up their figures, so a liar weighs no more for lying harder. Only a majority can
refuse anything. A minority can object, which lessens a cohort's weight and rules out the longest step.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tocsin_ledger.rules.v2.scores import STEPS, Score, decode_report
from tocsin_ledger.rules.v2.steps import FULL_WEIGHT
from tocsin_ledger.rules.v2.types import Report
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of

DOUBTED_WEIGHT = 6


@dataclass(frozen=True)
class Tally:
    """How many scorers said what of one cohort or candidate."""

    scorers: int
    worse: int
    gains: int
    objections: int

    @property
    def refused(self) -> bool:
        return 2 * self.worse > self.scorers

    @property
    def helps(self) -> bool:
        return 3 * self.gains >= self.scorers


def tally_cohorts(opened: int, reports: Sequence[Report]) -> tuple[dict[int, Tally], int]:
    """Each opened cohort's tally, and the scorers set aside for objecting to more than half, rounded up."""
    items, rows = sites_of(opened), {report.site: decode_report(report.scores) for report in reports}
    aside = bitmap_of(s for s, row in rows.items() if 2 * sum(row[i].flagged for i in items) > len(items) + 1)
    return {i: _tally(rows, aside, i, i) for i in items}, aside


def tally_candidates(aside: int, ballots: Sequence[Report]) -> list[Tally]:
    """An objection to one step holds for every longer one, so that it can only ever shorten the step."""
    rows = {ballot.site: decode_report(ballot.scores) for ballot in ballots}
    return [_tally(rows, aside, 0, i) for i in range(STEPS)]


def _tally(rows: Mapping[int, Sequence[Score]], aside: int, first: int, item: int) -> Tally:
    heard = [row[first : item + 1] for site, row in rows.items() if not aside >> site & 1]
    return Tally(
        scorers=len(rows),
        worse=sum(row[item].worse for row in rows.values()),
        gains=sum(row[item].units < 0 for row in rows.values()),
        objections=sum(any(score.flagged for score in row) for row in heard),
    )


def weight_of(tally: Tally) -> int:
    """One doubt slows a cohort down: an objection, or that it helps few. Both leave it out."""
    if tally.refused or 3 * tally.objections > tally.scorers:
        return 0
    return (FULL_WEIGHT, DOUBTED_WEIGHT, 0)[bool(tally.objections) + (not tally.helps)]


def allowed_objections(tally: Tally, step: int) -> int:
    """A third of the scorers, but none at the longest step."""
    return tally.scorers // 3 if step < STEPS else 0


def stands(tally: Tally, step: int) -> bool:
    return not tally.refused and tally.helps and tally.objections <= allowed_objections(tally, step)


def judge(
    cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int], int]:
    """Each cohort's verdict and weight, and the scorers whose objections do not count."""
    verdicts, weights = [Verdict.SKIPPED] * len(cohorts), [0] * len(cohorts)
    tallies, aside = tally_cohorts(opened, reports)
    for index, tally in tallies.items():
        weights[index] = weight_of(tally)
        verdicts[index] = (
            Verdict.HARMFUL if tally.refused else Verdict.ACCEPTED if weights[index] else Verdict.NO_GAIN
        )
    return verdicts, weights, aside


def choose(aside: int, ballots: Sequence[Report]) -> int:
    """The longest step that stands, from 1. With none, 0 keeps the model."""
    tallies = enumerate(tally_candidates(aside, ballots), 1)
    return max((step for step, tally in tallies if stands(tally, step)), default=0)
