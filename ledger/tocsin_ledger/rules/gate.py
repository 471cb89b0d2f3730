"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model.

Harm is read from medians, so that blame needs a majority. Gain is read from the mean, so that one site's
problem counts, or else from the median, so that a minority cannot block short steps that help the rest.
"""

from collections.abc import Sequence

from tocsin_ledger.rules.panel import Panel, Tally
from tocsin_ledger.rules.scores import STEPS
from tocsin_ledger.rules.types import Report, Standing, Verdict, sites_of

HARM_LOSS = 216  # loss added at the short step
PLAIN_GAIN = 36
GREAT_GAIN = 180  # what a long step must give the majority to overrule the mean
MARGIN_GAIN = 200
LESSON_COST = 108
MAJORITY_COST = 540  # no candidate is committed that adds this to the median loss
BALLOT_LEEWAY = 3  # candidates take longer steps, so honest scorers differ more on them
CONTESTED = 180  # a mean loss this much higher, with no majority for harm
MOST_GAIN = 72  # beyond this, a cohort's gain adds no more to its weight
HARMFUL = 100  # `harm`, in percent of the limit


def harm(tally: Tally) -> int:
    """How harmful a cohort is: HARMFUL at the limit. A flag counts as ten times that."""
    return 10 * HARMFUL if tally.flagged else max(tally.median, 0) * HARMFUL // HARM_LOSS


def gains(tally: Tally) -> bool:
    """Learning an attack, or widening the margin, may shift the threshold a little: other cohorts shift it back."""
    teaches = tally.attack_mean < 0 and tally.mean <= LESSON_COST
    helps_most = tally.median < -PLAIN_GAIN or tally.margin < -MARGIN_GAIN
    return tally.mean < 0 or teaches or (helps_most and tally.mean <= CONTESTED)


def improves(tally: Tally, step: int) -> bool:
    """A candidate must lower the loss itself, and never at the majority's cost.

    One long step for a small gain elsewhere can wipe out an attack that a single site validates.
    """
    overrules = tally.median < -(PLAIN_GAIN if step == 1 else GREAT_GAIN)
    return (tally.mean < 0 or overrules) and tally.median < MAJORITY_COST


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
    return min(((tally.mean, step) for step, tally in tallies if improves(tally, step)), default=(0, 0))[1]
