"""The gate: which cohorts' sums count, and which candidate, if any, becomes the model.

Harm is read from medians, so that blame needs a majority. Gain is read from the mean, so that one site's
problem counts, or else from the median, so that a minority cannot block short steps that help the rest.
"""

from collections.abc import Sequence

from tocsin_ledger.rules.v1.panel import Assessment, Panel
from tocsin_ledger.rules.v1.scores import STEPS
from tocsin_ledger.rules.v1.types import Report, Standing
from tocsin_ledger.terms import Verdict, sites_of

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


def harm(assessment: Assessment) -> int:
    """How harmful a cohort is: HARMFUL at the limit. A flag counts as ten times that."""
    return 10 * HARMFUL if assessment.flagged else max(assessment.median, 0) * HARMFUL // HARM_LOSS


def gains(assessment: Assessment) -> bool:
    """Learning an attack, or widening the margin, may shift the threshold a little: other cohorts shift it back."""
    teaches = assessment.attack_mean < 0 and assessment.mean <= LESSON_COST
    helps_most = assessment.median < -PLAIN_GAIN or assessment.margin < -MARGIN_GAIN
    return assessment.mean < 0 or teaches or (helps_most and assessment.mean <= CONTESTED)


def improves(assessment: Assessment, step: int) -> bool:
    """A candidate must lower the loss itself, and never at the majority's cost.

    One long step for a small gain elsewhere can wipe out an attack that a single site validates.
    """
    overrules = assessment.median < -(PLAIN_GAIN if step == 1 else GREAT_GAIN)
    return (assessment.mean < 0 or overrules) and assessment.median < MAJORITY_COST


def verdict_of(assessment: Assessment) -> Verdict:
    if harm(assessment) >= HARMFUL:
        return Verdict.HARMFUL
    return Verdict.ACCEPTED if gains(assessment) else Verdict.NO_GAIN


def assess_cohorts(
    standings: Sequence[Standing], count: int, opened: int, reports: Sequence[Report]
) -> dict[int, Assessment]:
    items = [index for index in range(count) if opened >> index & 1]
    panel = Panel(standings, reports, items)
    return {index: panel.assess(index) for index in items}


def judge(
    standings: Sequence[Standing], cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> tuple[list[Verdict], list[int]]:
    """Each cohort's verdict, and its weight in the mean: its least trusted site's trust times its gain."""
    verdicts, weights = [Verdict.SKIPPED] * len(cohorts), [0] * len(cohorts)
    for index, assessment in assess_cohorts(standings, len(cohorts), opened, reports).items():
        verdicts[index] = verdict_of(assessment)
        if verdicts[index] == Verdict.ACCEPTED:
            least = min(standings[site].trust for site in sites_of(cohorts[index]))
            weights[index] = max(1, least * (PLAIN_GAIN + max(0, min(-assessment.mean, MOST_GAIN))) // 100)
    return verdicts, weights


def dissenting_reports(standings: Sequence[Standing], opened: int, reports: Sequence[Report]) -> int:
    """The scorers whose reports `judge` gives no voice."""
    return Panel(standings, reports, sites_of(opened)).dissenters


def dissenting_ballots(standings: Sequence[Standing], ballots: Sequence[Report]) -> int:
    """The scorers whose ballots `choose` gives no voice."""
    return _ballot_panel(standings, ballots).dissenters


def _ballot_panel(standings: Sequence[Standing], ballots: Sequence[Report]) -> Panel:
    return Panel(standings, ballots, range(STEPS), BALLOT_LEEWAY)


def assess_candidates(standings: Sequence[Standing], ballots: Sequence[Report]) -> list[Assessment]:
    panel = _ballot_panel(standings, ballots)
    return [panel.assess(index) for index in range(STEPS)]


def choose(standings: Sequence[Standing], ballots: Sequence[Report]) -> int:
    """The candidate that improves validation most, from 1, or 0 to keep the model."""
    assessments = enumerate(assess_candidates(standings, ballots), 1)
    return min(
        ((assessment.mean, step) for step, assessment in assessments if improves(assessment, step)),
        default=(0, 0),
    )[1]
