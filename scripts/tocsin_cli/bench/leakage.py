"""What one curious member learns of the others by least squares over every opened sum."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tocsin_ledger.terms import sites_of

Vector = NDArray[np.float64]


class Leakage:
    """Keeps totals for each roster, which give the same solution as every round's sums would."""

    def __init__(self, sites: int, weights: int) -> None:
        self._openings: Counter[int] = Counter()
        self._sent: dict[tuple[int, int], Vector] = defaultdict(lambda: np.zeros(weights))
        self._true = np.zeros((sites, weights))
        self._rounds = np.zeros(sites)

    def add(
        self, roster: int, sent: Sequence[NDArray[np.int64]], true: Sequence[NDArray[np.floating]]
    ) -> None:
        """One opened cohort: what each of its sites sent, and its update before noise, in order of site."""
        self._openings[roster] += 1
        for site, levels, update in zip(sites_of(roster), sent, true, strict=True):
            self._sent[roster, site] += levels
            self._true[site] += update
            self._rounds[site] += 1

    def worst_cosine(self, honest: Sequence[int]) -> float | None:
        """The closest that any one member comes to any honest site's mean update, less the federation's mean."""
        seen = [site for site in honest if self._rounds[site]]
        if len(seen) < 3:
            return None
        rosters, sites = list(self._openings), range(len(self._rounds))
        counts = np.array([self._openings[roster] for roster in rosters], float)[:, None]
        design = np.array([[roster >> site & 1 for site in sites] for roster in rosters]) * np.sqrt(counts)
        totals = np.array([sum(self._sent[r, site] for site in sites_of(r)) for r in rosters])
        truth = self._true / np.maximum(self._rounds, 1)[:, None]
        worst = -1.0
        for member in sites:
            others = totals.copy()
            for row in np.flatnonzero(design[:, member]):
                others[row] -= self._sent[rosters[row], member]
            solver = np.linalg.pinv(design * (np.arange(len(sites)) != member))
            victims = [site for site in seen if site != member]
            guess, actual = solver[victims] @ (others / np.sqrt(counts)), truth[victims]
            worst = max(worst, float((_directions(guess) * _directions(actual)).sum(axis=1).max()))
        return worst


def _directions(rows: Vector) -> Vector:
    centred = rows - rows.mean(axis=0)
    # Where the sums say the same of every site, what is left after centring is rounding error.
    unit: Vector = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)
    return unit
