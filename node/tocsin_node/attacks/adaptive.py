"""An attacker that knows the rules and all that is public, and seeks the most harm that keeps its trust.

It cannot see other sites' flows, so it expects honest scorers to say what it would say if it were honest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import is_simulated
from tocsin_ledger import rules
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.rules import STEPS, Report, Score, encode_scores
from tocsin_ledger.rules.v2.trust import DOUBTED
from tocsin_ledger.terms import Phase, Verdict, bitmap_of, sites_of
from tocsin_node.attacks.base import DAMNATION, PRAISE, Attack, Learn
from tocsin_node.attacks.lying import damning
from tocsin_node.learning.noise import length_of, longest_mean
from tocsin_node.learning.view import RoundView

_LENGTHS = (0.25, 0.5, 1, 1.5, 2, 3, 4)  # reaches; it adds no noise, and spends that room on direction
_ABSTAINING = Score(None, None)


class Adaptive(Attack):
    _nerve = 0.8
    """How near it goes to what scorers blame or object to. Blame halves it, and calm rounds raise it again."""
    _trust = 0
    _false: Sequence[Samples] = ()
    _partners: NDArray[np.floating] | float = 0.0
    """What the rest of its cohort sent in the last round. Lasting noise and client drift make that a fair guess."""
    _sent: NDArray[np.floating] | float = 0.0
    _aside = 0
    _damages: Sequence[float] = ()
    """Of each cohort, and then of each candidate."""

    def training(self, settings: TrainingSettings) -> TrainingSettings:
        """With a high floor under Adam, its length goes to the few weights that matter most."""
        keen = {"epsilon": 10 * settings.epsilon, "learning_rate": 5 * settings.learning_rate}
        return settings.model_copy(update=keen) if self.spec.memory else settings

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        insight, view = self.insight, self.insight.view
        trust, sites = view.standings[view.site].trust, max(view.roster.bit_count(), 1)
        self._nerve = self._nerve / 2 if trust < self._trust else min(1.1 * self._nerve, 0.9)
        self._trust, best = trust, (0.0, np.zeros_like(weights))
        room = _room(insight.charter, sites)
        self._false = self._false or list(self._lies(samples))
        wishes = [learn(false) for false in self._false]
        # The second kind is turned away from where scorers look, as an honest site turns its own.
        for direction in (*wishes, *map(insight.trial.lies.upright, wishes)):
            for length in _LENGTHS:
                change = direction * np.float32(
                    length * insight.charter.reach / max(length_of(direction), 1e-9)
                )
                total = (change + self._partners / 2).astype(np.float32)
                if length_of(change) > room or max(insight.trial.weigh(total)) > self._nerve:
                    break
                best = max(best, (insight.damage(change / sites), change), key=lambda each: each[0])
        self._sent = best[1]
        return best[1]

    def report(self, view: RoundView, scores: list[Score]) -> list[Score]:
        means = self.insight.means
        self._damages = [self.insight.damage(means[i]) if i in means else 0 for i in range(len(scores))]
        if view.roster and (own := view.cohorts.index(view.roster)) in means:
            self._partners = means[own] * view.roster.bit_count() - self._sent
        helpful = sorted(
            (i for i in means if not view.cohorts[i] & self.allies(view)), key=self._damages.__getitem__
        )
        options = [
            damning([rest] * len(scores), helpful[:count])
            for count in range(len(helpful), -1, -1)
            for rest in (PRAISE, _ABSTAINING)
        ]
        chosen = max(options, key=lambda option: self._of_reports(view, self._expected(view, option, scores)))
        self._aside = rules.judge(view.cohorts, bitmap_of(means), self._expected(view, chosen, scores))[2]
        return chosen

    def ballot(self, view: RoundView, scores: list[Score]) -> list[Score]:
        self._damages = [score.total for score in scores]
        # It backs one candidate or none, and objects from some step on or not at all.
        options = (
            [PRAISE if step == wanted else replace(rest, flagged=step >= first) for step in range(STEPS)]
            for wanted, first, rest in product(range(STEPS + 1), range(STEPS + 1), (DAMNATION, _ABSTAINING))
        )
        return max(options, key=lambda option: self._of_ballots(self._expected(view, option, scores)))

    def withholds(self, view: RoundView, phase: Phase, revealed: Sequence[Report]) -> bool:
        if view.standings[view.site].trust < 3 * DOUBTED:
            return False
        others = [report for report in revealed if report.site != view.site]
        if phase is Phase.SCORE:
            return self._of_reports(view, others) > self._of_reports(view, revealed) + 0.05
        return self._of_ballots(others) > self._of_ballots(revealed) + 0.05

    def _lies(self, samples: Samples) -> Iterator[Samples]:
        """Lies about its own traffic alone are the hardest to see, since its drills stay as all scorers have them."""
        own, attack = ~is_simulated(samples), samples.targets != 0
        for wrong in (own & attack, own & ~attack, attack):
            if wrong.any():
                yield replace(samples, targets=np.where(wrong, ~attack, samples.targets).astype(np.int64))

    def _expected(self, view: RoundView, own: list[Score], honest: list[Score]) -> list[Report]:
        allies, said = self.allies(view), (encode_scores(honest), encode_scores(own))
        return [
            Report(site, said[allies >> site & 1]) for site in sites_of(sum(view.cohorts) | 1 << view.site)
        ]

    def _of_reports(self, view: RoundView, reports: Sequence[Report]) -> float:
        verdicts, weights, _ = rules.judge(view.cohorts, bitmap_of(self.insight.means), reports)
        blamed = any(
            v is Verdict.HARMFUL and c == view.roster for v, c in zip(verdicts, view.cohorts, strict=True)
        )
        return float(np.dot(weights, self._damages)) / max(sum(weights), 1) - blamed

    def _of_ballots(self, ballots: Sequence[Report]) -> float:
        return self._damages[step - 1] if (step := rules.choose(self._aside, ballots)) else 0.0


def _room(charter: Charter, sites: int) -> float:
    """About the longest update that its partners' updates and noise leave room for in their sum."""
    taken = (sites - 1) * (charter.noise**2 + 1) * charter.reach**2
    return 0.9 * math.sqrt(max((sites * longest_mean(charter, sites)) ** 2 - taken, 0))
