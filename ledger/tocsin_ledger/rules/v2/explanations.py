"""The gate's decisions in words, with the figures that decided them."""

from collections.abc import Sequence

from tocsin_ledger.rules.v2 import gate
from tocsin_ledger.rules.v2.scores import STEPS
from tocsin_ledger.rules.v2.types import Report
from tocsin_ledger.terms import words


def explain_verdicts(cohorts: Sequence[int], opened: int, reports: Sequence[Report]) -> list[str]:
    """One sentence for each cohort."""
    return [f"{words(verdict).capitalize()}." for verdict in gate.judge(cohorts, opened, reports)[0]]


def explain_choice(aside: int, ballots: Sequence[Report]) -> list[str]:
    """One sentence for each candidate."""
    chosen = gate.choose(aside, ballots)
    return ["Chosen." if step == chosen else "Not chosen." for step in range(1, STEPS + 1)]
