"""A learner that departs from an honest one wherever its attack says."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import Samples
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.rules import encode_scores
from tocsin_node.attacks import Attack, AttackSetting, build_attack
from tocsin_node.attacks.insight import Insight
from tocsin_node.learning.allowance import Allowance
from tocsin_node.learning.learner import Learner, Sums
from tocsin_node.learning.view import RoundView


class AttackingLearner(Learner):
    def __init__(
        self, charter: Charter, training: Samples, validation: Samples, seed: int, attack: AttackSetting
    ) -> None:
        super().__init__(charter, training, validation, seed)
        self.attack = build_attack(attack, self._spec)
        self._settings = self.attack.training(self._settings)
        self._false_training = self.attack.poison(self._training)
        self._false_validation = self.attack.poison(self._validation)

    def propose(self, view: RoundView, weights: Floats) -> Floats:
        if not self.attack.is_awake(view):
            return super().propose(view, weights)
        self._brief(view, weights, {})
        random = np.random.default_rng(self._number("attack", view.number))
        learn = partial(self._learn, view, weights)
        return self.attack.forge(learn, self._false_training, weights, random).astype(np.float32)

    def limited(self, view: RoundView, allowance: Allowance, proposal: Floats) -> Floats:
        return proposal if self.attack.is_awake(view) else super().limited(view, allowance, proposal)

    def quantise(self, view: RoundView, weights: Floats, proposal: Floats) -> NDArray[np.int64]:
        attack = self.attack
        if not attack.is_awake(view):
            return super().quantise(view, weights, proposal)
        disguised = type(attack).forge is Attack.forge if attack.disguised is None else attack.disguised
        levels = self._rounded(view, self._hidden(view, proposal) if disguised else proposal)
        return attack.tamper(levels, self._charter.packing)

    def score(self, view: RoundView, weights: Floats, sums: Sums) -> bytes:
        if not self.attack.is_awake(view):
            return super().score(view, weights, sums)
        self._brief(view, weights, sums)
        scores = self._scores(view, self._trial(view, weights, self._false_validation), sums)
        return encode_scores(self.attack.report(view, scores))

    def vote(self, view: RoundView, weights: Floats, candidates: Sequence[Floats]) -> bytes:
        if not self.attack.is_awake(view):
            return super().vote(view, weights, candidates)
        self._brief(view, weights, {})
        trial = self._trial(view, weights, self._false_validation)
        return encode_scores(self.attack.ballot(view, list(map(trial.of_candidate, candidates))))

    def _brief(self, view: RoundView, weights: Floats, sums: Sums) -> None:
        means = {i: total * (self._level / view.cohorts[i].bit_count()) for i, total in sums.items()}
        trial = partial(self._trial, view, weights, self._validation)
        self.attack.insight = Insight(view, self._charter, weights, means, trial, self._score_of)


def attack_of(learner: Learner, view: RoundView) -> Attack | None:
    """What the learner is up to in this round, if anything."""
    return learner.attack if isinstance(learner, AttackingLearner) and learner.attack.is_awake(view) else None
