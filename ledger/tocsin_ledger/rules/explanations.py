"""The gate's decisions in words, with the figures that decided them."""

from collections.abc import Sequence

from tocsin_ledger.rules import gate
from tocsin_ledger.rules.panel import Tally
from tocsin_ledger.rules.scores import UNITS_PER_NAT
from tocsin_ledger.rules.steps import STEP_QUARTERS
from tocsin_ledger.rules.types import Report, Standing, Verdict


def explain_verdicts(
    standings: Sequence[Standing], cohorts: Sequence[int], opened: int, reports: Sequence[Report]
) -> list[str]:
    """One sentence for each cohort."""
    tallies = gate.tally_cohorts(standings, len(cohorts), opened, reports)
    return [_verdict(tallies[i]) if i in tallies else "Its sum was not opened." for i in range(len(cohorts))]


def explain_choice(standings: Sequence[Standing], ballots: Sequence[Report]) -> list[str]:
    """One sentence for each candidate."""
    chosen, sentences = gate.choose(standings, ballots), []
    for index, tally in enumerate(gate.tally_candidates(standings, ballots)):
        fate = (
            "the best gain"
            if index + 1 == chosen
            else "not the best gain"
            if gate.improves(tally, index + 1)
            else "no gain"
        )
        sentences.append(f"At {STEP_QUARTERS[index] / 4:g} times the mean update, {_change(tally)}: {fate}.")
    return sentences


def _verdict(tally: Tally) -> str:
    verdict = gate.verdict_of(tally)
    if verdict != Verdict.HARMFUL:
        margin = f"and the margin by {_nats(-tally.margin, '+')} per step"
        fate = "a gain" if verdict == Verdict.ACCEPTED else "no harm, but no gain"
        return f"At a short step {_change(tally)}, {margin}: {fate}."
    if tally.flagged:
        return "Scorers holding over half of the trust found its sum out of range or too long."
    return (
        f"At a short step the median scorer's loss rose by {_nats(tally.median)}; "
        f"harm starts at {_nats(gate.HARM_LOSS)}."
    )


def _change(tally: Tally) -> str:
    return f"the loss changed by {_nats(tally.mean, '+')} in the mean and {_nats(tally.median, '+')} in the median"


def _nats(units: int, sign: str = "") -> str:
    return f"{units / UNITS_PER_NAT:{sign}.4f}"
