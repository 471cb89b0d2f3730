"""Tries a cohort's mean update, or a candidate model, on a site's validation flows."""

import numpy as np

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.losses import entropies, softened
from tocsin_detector.training.samples import Samples
from tocsin_ledger.rules import Score, level_of

SCORING_FLOWS = 256  # of each of benign and attack
SMALLEST_FAMILY = 100  # with fewer flows, a few odd labels would get the say of a whole site
SHORT_STEP = 0.5
NOISE_COST = 0.01
MOST_MARGIN = 4.0
POOR_LOSS = 0.25
USEFUL_SHARE = 0.05  # of a poor loss, which the short step must remove


def with_every_family(validation: Samples, training: Samples, seed: int) -> Samples:
    """Adds training flows of each family that the newest flows hardly show, which nobody would guard."""
    random, rows = np.random.default_rng(seed), [np.zeros(0, np.int64)]
    held = {validation.stratum_of(each[0]): len(each) for each in filter(len, validation.strata)}
    for each in filter(len, training.strata):
        have = held.get(training.stratum_of(each[0]), 0)
        if (total := have + len(each)) >= SMALLEST_FAMILY and have < total // 8:
            rows.append(random.permutation(each)[: total // 5 - have])
    return Samples.concatenate([validation, training[np.concatenate(rows)]])


def scoring_flows(validation: Samples, balance: float, seed: int) -> Samples:
    """A fixed sample with the families balanced as in training, so that both pull the same way."""
    random, rows = np.random.default_rng(seed), [np.zeros(0, np.int64)]
    for attack in (False, True):
        strata = [
            each for each in validation.strata if len(each) and bool(validation.targets[each[0]]) == attack
        ]
        shares = np.array([len(each) for each in strata]) ** (1.0 - balance)
        for each, share in zip(strata, shares, strict=True):
            rows.append(random.permutation(each)[: int(np.ceil(SCORING_FLOWS * share / shares.sum()))])
    return validation[np.concatenate(rows)]


class Validator:
    def __init__(self, spec: ModelSpec, weights: Floats, flows: Samples) -> None:
        self._spec, self._weights, self._flows = spec, weights, flows
        self._kinds = (flows.targets == 0, flows.targets != 0)
        # Training gives each class of attack the weight of benign; a gate that did not would vote that away.
        self._shares = np.where(flows.targets == 0, 1 / (len(spec.classes) - 1), 1)
        self._losses = softened(self._entropies(weights))

    def of_candidate(self, weights: Floats) -> Score:
        benign, attack = self._levels((softened(self._entropies(weights)) - self._losses) * self._shares)
        return Score(benign, attack)

    def of_cohort(self, mean: Floats) -> Score:
        """Noise and overshoot cost the same a step ahead as a step behind, which tells them from direction.

        Margins leave that cost out. Losses forgive only as much of it as honest noise explains.
        """
        step = np.float32(SHORT_STEP) * mean
        ahead, behind = self._entropies(self._weights + step), self._entropies(self._weights - step)
        changes = softened(ahead) - self._losses
        both_ways = (changes + softened(behind) - self._losses) / 2
        for kind in self._kinds:
            changes[kind] -= min(both_ways[kind].mean(), NOISE_COST) if kind.any() else 0
        benign, attack = self._levels(changes * self._shares)
        return Score(benign, attack)

    def _entropies(self, weights: Floats) -> Floats:
        return entropies(self._spec, weights, self._flows)

    def _means(self, values: Floats) -> list[float]:
        return [float(values[kind].mean()) for kind in self._kinds if kind.any()]

    def _levels(self, changes: Floats) -> list[int | None]:
        return [level_of(float(changes[kind].mean())) if kind.any() else None for kind in self._kinds]


def _margins(entropies: Floats) -> Floats:
    """The log-odds of the true class. A shift of the threshold adds to one kind what it takes from the other."""
    margins: Floats = -np.log(np.expm1(np.maximum(entropies, 1e-3)))
    return margins.clip(-MOST_MARGIN, MOST_MARGIN)
