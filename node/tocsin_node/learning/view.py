"""What a site knows of a round when it trains and scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from tocsin_detector.model.weights import Floats
from tocsin_ledger.rules import Standing


@dataclass(frozen=True)
class RoundView:
    number: int
    site: int
    cohorts: Sequence[int]
    standings: Sequence[Standing]
    in_use: Floats | None = None
    """The model that the site detects with, which is the best that it has seen. None if it has none yet."""

    @property
    def roster(self) -> int:
        """The site's own cohort, or 0 if it has none."""
        return next((cohort for cohort in self.cohorts if cohort >> self.site & 1), 0)
