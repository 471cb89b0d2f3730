"""The rules of a federation, with no I/O. contracts/Rules.sol is the same, and a test holds the two equal.

A round runs `deal`, `judge`, `candidates`, `choose` and `settle`, in that order.
docs/gate.md gives the reasons.
"""

from tocsin_ledger.rules.cohorts import MAX_SCORERS, RECENT_ROUNDS, deal, largest_cohort
from tocsin_ledger.rules.explanations import explain_choice, explain_verdicts
from tocsin_ledger.rules.gate import choose, judge
from tocsin_ledger.rules.isolation import is_isolated
from tocsin_ledger.rules.scores import (
    BALLOT_BYTES,
    SCORE_BYTES,
    STEPS,
    Score,
    change_of,
    decode_ballot,
    decode_report,
)
from tocsin_ledger.rules.steps import candidates
from tocsin_ledger.rules.trust import newcomer, settle
from tocsin_ledger.rules.types import TRUST_SCALE, Outcome, Report, Standing, Verdict, bitmap_of, sites_of

__all__ = [
    "BALLOT_BYTES",
    "MAX_SCORERS",
    "RECENT_ROUNDS",
    "SCORE_BYTES",
    "STEPS",
    "TRUST_SCALE",
    "Outcome",
    "Report",
    "Score",
    "Standing",
    "Verdict",
    "bitmap_of",
    "candidates",
    "change_of",
    "choose",
    "deal",
    "decode_ballot",
    "decode_report",
    "explain_choice",
    "explain_verdicts",
    "is_isolated",
    "judge",
    "largest_cohort",
    "newcomer",
    "settle",
    "sites_of",
]
