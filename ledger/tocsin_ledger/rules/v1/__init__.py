"""Ledger version 1: its rules, compiled contracts and state machine. Released, and so never changed.

A round runs `deal`, `judge`, `candidates`, `choose` and `settle`, in that order. `Replay` plays the contracts.
"""

from tocsin_ledger.rules.v1.cohorts import COHORT_SIZES, MAX_SCORERS, deal, largest_cohort
from tocsin_ledger.rules.v1.contracts import CREATED, interface
from tocsin_ledger.rules.v1.explanations import explain_choice, explain_verdicts
from tocsin_ledger.rules.v1.gate import choose, dissenting_ballots, dissenting_reports, judge
from tocsin_ledger.rules.v1.replay import VERSION, Contracts, Replay
from tocsin_ledger.rules.v1.scores import (
    BALLOT_BYTES,
    FLAGGED,
    MAX_LEVEL,
    SCORE_BYTES,
    STEPS,
    Score,
    change_of,
    decode_ballot,
    decode_report,
    encode_scores,
    level_of,
)
from tocsin_ledger.rules.v1.steps import WEIGHT_SCALE, candidates
from tocsin_ledger.rules.v1.trust import newcomer, settle
from tocsin_ledger.rules.v1.types import Outcome, Report, Standing
from tocsin_ledger.terms import TRUST_SCALE, Verdict, bitmap_of, sites_of

__all__ = [
    "BALLOT_BYTES",
    "COHORT_SIZES",
    "CREATED",
    "FLAGGED",
    "MAX_LEVEL",
    "MAX_SCORERS",
    "SCORE_BYTES",
    "STEPS",
    "TRUST_SCALE",
    "VERSION",
    "WEIGHT_SCALE",
    "Contracts",
    "Outcome",
    "Replay",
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
    "dissenting_ballots",
    "dissenting_reports",
    "encode_scores",
    "explain_choice",
    "explain_verdicts",
    "interface",
    "judge",
    "largest_cohort",
    "level_of",
    "newcomer",
    "settle",
    "sites_of",
]
