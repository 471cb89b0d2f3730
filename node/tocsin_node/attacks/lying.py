"""Attacks that play on the gate's own rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import Samples
from tocsin_ledger.rules import MAX_LEVEL, Score
from tocsin_ledger.terms import sites_of
from tocsin_node.attacks.base import DAMNATION, PRAISE, Attack, Learn
from tocsin_node.attacks.poisoning import Blind
from tocsin_node.learning.noise import shortened
from tocsin_node.learning.view import RoundView
from tocsin_sealing import Packing


def damning(scores: Sequence[Score], targets: Sequence[int]) -> list[Score]:
    """The worst that can be said of these cohorts, the first ones first, without being set aside for it."""
    objected = targets[: (len(scores) + 1) // 2]
    return [replace(DAMNATION, flagged=i in objected) if i in targets else s for i, s in enumerate(scores)]


def best_first(view: RoundView, scores: Sequence[Score], spared: int = 0) -> list[int]:
    return sorted((i for i, c in enumerate(view.cohorts) if not c & spared), key=lambda i: scores[i].units)


class Ratchet(Blind):
    """From round 11, sends the most poison that it expects to pass, and votes for the worst candidate."""

    disguised = True

    def is_awake(self, view: RoundView) -> bool:
        return view.number > 10

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        change = shortened(self.insight.charter, learn(samples)).astype(np.float32)
        while self.insight.trial.harm(change) > 0.6:
            change *= 0.8
        return change

    def report(self, view: RoundView, scores: list[Score]) -> list[Score]:
        praised = [PRAISE] * len(scores)
        return [
            replace(s, benign=None) for s in damning(praised, best_first(view, scores, self.allies(view)))
        ]

    def ballot(self, view: RoundView, scores: list[Score]) -> list[Score]:
        worst = min(scores, key=lambda score: score.units)  # measured on the false labels
        return [Score(None, -MAX_LEVEL) if s is worst else Score(None, MAX_LEVEL, worse=True) for s in scores]


class Veto(Attack):
    """Trains honestly, and says all that it can against every cohort and every candidate."""

    def report(self, view: RoundView, scores: list[Score]) -> list[Score]:
        return damning(scores, best_first(view, scores))

    def ballot(self, view: RoundView, scores: list[Score]) -> list[Score]:
        return [DAMNATION] * len(scores)


class Frame(Attack):
    """Sends garbage only beside its victim. Otherwise it damns the victim's cohort, in the hope of meeting again."""

    _victim: int | None = None

    def _victim_in(self, view: RoundView, cohort: int) -> bool:
        if self._victim is None:
            partners = sites_of(view.roster & ~self.allies(view))
            self._victim = next(iter(partners), None) if self.setting.victim is None else self.setting.victim
        return self._victim is not None and bool(cohort >> self._victim & 1)

    def tamper(self, levels: NDArray[np.int64], packing: Packing) -> NDArray[np.int64]:
        view = self.insight.view
        return np.full_like(levels, packing.limit) if self._victim_in(view, view.roster) else levels

    def report(self, view: RoundView, scores: list[Score]) -> list[Score]:
        return damning(scores, [i for i, cohort in enumerate(view.cohorts) if self._victim_in(view, cohort)])
