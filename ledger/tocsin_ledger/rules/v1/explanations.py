"""The gate's decisions in words, with the figures that decided them."""

from collections.abc import Sequence

from tocsin_ledger.rules.v1 import gate
from tocsin_ledger.rules.v1.panel import Assessment
from tocsin_ledger.rules.v1.scores import UNITS_PER_NAT
from tocsin_ledger.rules.v1.steps import STEP_QUARTERS
from tocsin_ledger.rules.v1.types import Report, Standing
from tocsin_ledger.terms import Verdict


def explain_verdicts(
    standings: Sequence[Standing], cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> list[str]:
    """One sentence for each cohort."""
    assessments = gate.assess_cohorts(standings, len(cohorts), opened, reports)
    return [
        _verdict(assessments[i]) if i in assessments else "Its sum was not opened."
        for i in range(len(cohorts))
    ]


def explain_choice(standings: Sequence[Standing], ballots: Sequence[Report]) -> list[str]:
    """One sentence for each candidate."""
    chosen, sentences = gate.choose(standings, ballots), []
    for index, assessment in enumerate(gate.assess_candidates(standings, ballots)):
        fate = (
            "the best gain"
            if index + 1 == chosen
            else "not the best gain"
            if gate.improves(assessment, index + 1)
            else "no gain"
        )
        sentences.append(
            f"At {STEP_QUARTERS[index] / 4:g} times the mean update, {_change(assessment)}: {fate}."
        )
    return sentences


def _verdict(assessment: Assessment) -> str:
    verdict = gate.verdict_of(assessment)
    if verdict != Verdict.HARMFUL:
        margin = f"and the margin by {_nats(-assessment.margin, '+')} per step"
        fate = "a gain" if verdict == Verdict.ACCEPTED else "no harm, but no gain"
        return f"At a short step {_change(assessment)}, {margin}: {fate}."
    if assessment.flagged:
        return "Scorers holding over half of the trust found its sum out of range or too long."
    return (
        f"At a short step the median scorer's loss rose by {_nats(assessment.median)}; "
        f"harm starts at {_nats(gate.HARM_LOSS)}."
    )


def _change(assessment: Assessment) -> str:
    mean, median = _nats(assessment.mean, "+"), _nats(assessment.median, "+")
    return f"the loss changed by {mean} in the mean and {median} in the median"


def _nats(units: int, sign: str = "") -> str:
    return f"{units / UNITS_PER_NAT:{sign}.4f}"
