"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model.

It counts scorers and never adds up their figures, so a liar weighs no more for lying harder. A majority decides what
does harm and what is an improvement. A minority can only object, which lessens a cohort's weight and shortens the step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tocsin_ledger.rules.v2.scores import STEPS, Score, decode_report
from tocsin_ledger.rules.v2.types import Report
from tocsin_ledger.terms import Verdict, bitmap_of, sites_of


@dataclass(frozen=True)
class Tally:
    """What the scorers said of one cohort or candidate."""

    scorers: int
    worse: int
    gains: int
    objections: int
    median: int
    """The lower one, in units."""

    @property
    def tolerated(self) -> int:
        """The most liars that the counts allow for."""
        return self.scorers // 3

    @property
    def refused(self) -> bool:
        return 2 * self.worse > self.scorers


def tally(scores: Sequence[Score], objections: int) -> Tally:
    units = sorted(score.units for score in scores)
    worse, gains = sum(score.worse for score in scores), sum(each < 0 for each in units)
    return Tally(len(scores), worse, gains, objections, units[(len(units) - 1) // 2])


def tally_cohorts(opened: int, reports: Sequence[Report]) -> tuple[dict[int, Tally], int]:
    """Each opened cohort's tally, and the scorers set aside for objecting to most cohorts."""
    items, rows = sites_of(opened), {report.site: decode_report(report.scores) for report in reports}
    aside = bitmap_of(s for s, row in rows.items() if 2 * sum(row[i].flagged for i in items) > len(items) + 1)
    heard = [row for site, row in rows.items() if not aside >> site & 1]
    return {
        i: tally([row[i] for row in rows.values()], sum(row[i].flagged for row in heard)) for i in items
    }, aside


def tally_candidates(aside: int, ballots: Sequence[Report]) -> list[Tally]:
    """An objection to one step holds for every longer one, so that it can only ever shorten the step."""
    rows = {ballot.site: decode_report(ballot.scores) for ballot in ballots}
    heard = [row for site, row in rows.items() if not aside >> site & 1]
    return [
        tally([row[i] for row in rows.values()], sum(any(s.flagged for s in row[: i + 1]) for row in heard))
        for i in range(STEPS)
    ]


def weight_of(tally: Tally) -> int:
    """Each objection halves it, until there are more than liars alone could raise."""
    return (
        0 if tally.refused or tally.objections > tally.tolerated else 1 << tally.tolerated - tally.objections
    )


def allowed_objections(tally: Tally, step: int) -> int:
    """From all that liars could raise, at the shortest step, to none at the longest."""
    return -(-tally.tolerated * (STEPS - step) // (STEPS - 1))


def stands(tally: Tally, step: int) -> bool:
    return (
        not tally.refused
        and tally.gains > tally.tolerated
        and tally.objections <= allowed_objections(tally, step)
    )


def judge(
    cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int], int]:
    """Each cohort's verdict and weight, and the scorers whose objections do not count."""
    verdicts, weights = [Verdict.SKIPPED] * len(cohorts), [0] * len(cohorts)
    tallies, aside = tally_cohorts(opened, reports)
    for index, each in tallies.items():
        weights[index] = weight_of(each)
        verdicts[index] = (
            Verdict.HARMFUL if each.refused else Verdict.ACCEPTED if weights[index] else Verdict.NO_GAIN
        )
    return verdicts, weights, aside


def choose(aside: int, ballots: Sequence[Report]) -> int:
    """Of the candidates that stand, the one best for the median scorer, from 1. With none, 0 keeps the model."""
    tallies = enumerate(tally_candidates(aside, ballots), 1)
    return min(((each.median, step) for step, each in tallies if stands(each, step)), default=(0, 0))[1]
