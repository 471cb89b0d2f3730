"""What a site knows of a round when it trains and scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from tocsin_ledger.rules import Standing


@dataclass(frozen=True)
class RoundView:
    number: int
    site: int
    cohorts: Sequence[int]
    standings: Sequence[Standing]
