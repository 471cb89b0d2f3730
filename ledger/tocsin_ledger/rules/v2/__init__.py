"""Ledger version 2: its rules, compiled contracts and state machine.

A round runs `deal`, `judge`, `candidates`, `choose` and `settle`, in that order. `Replay` plays the contracts.
"""

from tocsin_ledger.rules.v2.cohorts import COHORT_SIZES, MAX_SCORERS, deal, largest_cohort, standing_cohorts
from tocsin_ledger.rules.v2.contracts import CREATED, interface, opening_calls, pledge_of
from tocsin_ledger.rules.v2.explanations import explain_choice, explain_verdicts
from tocsin_ledger.rules.v2.gate import choose, judge
from tocsin_ledger.rules.v2.replay import VERSION, Contracts, Replay
from tocsin_ledger.rules.v2.scores import (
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
from tocsin_ledger.rules.v2.steps import WEIGHT_SCALE, candidates, mix
from tocsin_ledger.rules.v2.trust import newcomer, settle
from tocsin_ledger.rules.v2.types import Outcome, Report, Standing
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
    "encode_scores",
    "explain_choice",
    "explain_verdicts",
    "interface",
    "judge",
    "largest_cohort",
    "level_of",
    "mix",
    "newcomer",
    "opening_calls",
    "pledge_of",
    "settle",
    "sites_of",
    "standing_cohorts",
]
