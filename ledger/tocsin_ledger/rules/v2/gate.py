"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model."""

from collections.abc import Sequence

from tocsin_ledger.rules.v2.scores import STEPS, Score, decode_report
from tocsin_ledger.rules.v2.types import Report
from tocsin_ledger.terms import Verdict, sites_of

HARM = 216


def median(scores: Sequence[Score]) -> int:
    """The lower one, so that harm takes a majority."""
    return sorted(score.units for score in scores)[(len(scores) - 1) // 2]


def judge(
    cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int], int]:
    """Each cohort's verdict and weight, and the scorers whose objections do not count."""
    verdicts, weights = [Verdict.SKIPPED] * len(cohorts), [0] * len(cohorts)
    rows = [decode_report(report.scores) for report in reports]
    for index in sites_of(opened):
        loss = median([row[index] for row in rows])
        verdicts[index] = (
            Verdict.HARMFUL if loss >= HARM else Verdict.NO_GAIN if loss > 0 else Verdict.ACCEPTED
        )
        weights[index] = int(verdicts[index] is Verdict.ACCEPTED)
    return verdicts, weights, 0


def choose(aside: int, ballots: Sequence[Report]) -> int:
    """The candidate that improves validation most, from 1, or 0 to keep the model."""
    rows = [decode_report(ballot.scores) for ballot in ballots]
    loss, step = min((median([row[index] for row in rows]), index + 1) for index in range(STEPS))
    return step if loss < 0 else 0
