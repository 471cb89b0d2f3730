"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model.

Harm is read from medians, so that blame needs a majority. Gain is read from the mean, so that one site's
problem counts, or else from the median, so that a minority cannot block what plainly helps the rest.
"""

from collections.abc import Sequence

from tocsin_ledger.rules.panel import Panel, Tally
from tocsin_ledger.rules.scores import STEPS
from tocsin_ledger.rules.types import Report, Standing, Verdict, sites_of

HARM_LOSS = 540  # loss added at the short step
HARM_MARGIN = 1_500  # margin lost per step
PLAIN_GAIN = 36
MARGIN_GAIN = 200
LESSON_COST = 54
BALLOT_LEEWAY = 3  # candidates take longer steps, so honest scorers differ more on them
CONTESTED = 180  # a mean loss this much higher, with no majority for harm
MOST_GAIN = 72  # beyond this, a cohort's gain adds no more to its weight
HARMFUL = 100  # `harm`, in percent of the limits


def harm(tally: Tally) -> int:
    """How harmful a cohort is: HARMFUL at either limit. A flag counts as ten times that."""
    if tally.flagged:
        return 10 * HARMFUL
    return max(max(tally.median, 0) * HARMFUL // HARM_LOSS, max(tally.margin, 0) * HARMFUL // HARM_MARGIN)


def gains(tally: Tally) -> bool:
    """Learning an attack, or widening the margin, may shift the threshold a little: other cohorts shift it back."""
    teaches = tally.attack_mean < 0 and tally.mean <= LESSON_COST
    widens = tally.margin < -MARGIN_GAIN and tally.mean <= CONTESTED
    return tally.mean < 0 or tally.median < -PLAIN_GAIN or teaches or widens


def improves(tally: Tally) -> bool:
    """A candidate must lower the loss itself, and never at the majority's cost."""
    return (tally.mean < 0 or tally.median < -PLAIN_GAIN) and tally.median < HARM_LOSS


def verdict_of(tally: Tally) -> Verdict:
    if harm(tally) >= HARMFUL:
        return Verdict.HARMFUL
    return Verdict.ACCEPTED if gains(tally) else Verdict.NO_GAIN


def tally_cohorts(
    standings: Sequence[Standing], count: int, opened: int, reports: Sequence[Report]
) -> dict[int, Tally]:
    items = [index for index in range(count) if opened >> index & 1]
    panel = Panel(standings, reports, items)
    return {index: panel.tally(index) for index in items}


def judge(
    standings: Sequence[Standing], cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int]]:
    """Each cohort's verdict, and its weight in the mean: its least trusted site's trust times its gain."""
    verdicts, weights = [Verdict.SKIPPED] * len(cohorts), [0] * len(cohorts)
    for index, tally in tally_cohorts(standings, len(cohorts), opened, reports).items():
        verdicts[index] = verdict_of(tally)
        if verdicts[index] == Verdict.ACCEPTED:
            least = min(standings[site].trust for site in sites_of(cohorts[index]))
            weights[index] = max(1, least * (PLAIN_GAIN + max(0, min(-tally.mean, MOST_GAIN))) // 100)
    return verdicts, weights


def tally_candidates(standings: Sequence[Standing], ballots: Sequence[Report]) -> list[Tally]:
    panel = Panel(standings, ballots, range(STEPS), BALLOT_LEEWAY)
    return [panel.tally(index) for index in range(STEPS)]


def choose(standings: Sequence[Standing], ballots: Sequence[Report]) -> int:
    """The candidate that improves validation most, from 1, or 0 to keep the model."""
    tallies = enumerate(tally_candidates(standings, ballots), 1)
    return min(((tally.mean, step) for step, tally in tallies if improves(tally)), default=(0, 0))[1]
