"""The rules' decisions in words, with the figures that decided them."""

from collections.abc import Sequence

from tocsin_ledger.rules.v2 import gate
from tocsin_ledger.rules.v2.scores import STEPS
from tocsin_ledger.rules.v2.steps import FULL_WEIGHT, mix
from tocsin_ledger.rules.v2.types import Report


def explain_verdicts(cohorts: Sequence[int], opened: int, reports: Sequence[Report]) -> list[str]:
    """One sentence for each cohort."""
    tallies, _ = gate.tally_cohorts(opened, reports)
    return [_verdict(tallies[i]) if i in tallies else "Its sum was not opened." for i in range(len(cohorts))]


def explain_choice(aside: int, ballots: Sequence[Report]) -> list[str]:
    """One sentence for each candidate."""
    chosen, sentences = gate.choose(aside, ballots), []
    for step, tally in zip(range(1, STEPS + 1), gate.tally_candidates(aside, ballots), strict=True):
        (coefficient,), divisor = mix([1], [FULL_WEIGHT], step)
        gained = f"{tally.gains} of {tally.scorers} scorers gained"
        sentences.append(
            f"At {coefficient / divisor:g} times the mean update, {gained}: {_fate(tally, step, chosen)}."
        )
    return sentences


def _verdict(tally: gate.Tally) -> str:
    if tally.refused:
        return f"{tally.worse} of {tally.scorers} scorers found that its sum does harm, which is a majority."
    said = f"{tally.gains} of {tally.scorers} scorers gained and {tally.objections or 'none'} objected"
    if not (weight := gate.weight_of(tally)):
        why = "too many objected" if tally.helps else "it helps too few to outweigh an objection"
        return f"{said}: {why}, so it is left out, at no cost in trust."
    if weight == FULL_WEIGHT:
        return f"{said}, so it has its full weight."
    why = "an objection" if tally.objections else "helping under a third"
    return f"{said}: {why} cuts its weight to {weight} of {FULL_WEIGHT}."


def _fate(tally: gate.Tally, step: int, chosen: int) -> str:
    if tally.refused:
        return f"{tally.worse} found it worse than they can accept"
    if not tally.helps:
        return "that is under a third"
    if tally.objections > (allowed := gate.allowed_objections(tally, step)):
        return f"{tally.objections} objected, and a step this long allows {allowed}"
    return "the longest step that stood" if step == chosen else "it stood, but so did a longer step"
