"""Tries a cohort's mean update, or a candidate model, on a site's validation flows."""

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.evaluation import LOSS_BOUND, flow_losses
from tocsin_detector.samples import Samples
from tocsin_detector.spec import ModelSpec
from tocsin_detector.weights import Floats
from tocsin_ledger.rules.scores import Score, level_of

SCORING_FLOWS = 256  # of each of benign and attack
SHORT_STEP = 0.35  # shows whether the direction helps, before any overshoot
POOR_LOSS = 0.25
USEFUL_SHARE = 0.05  # of a poor loss, which the short step must remove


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


class Trial:
    def __init__(self, spec: ModelSpec, weights: Floats, flows: Samples) -> None:
        self._spec, self._weights, self._flows = spec, weights, flows
        self._kinds = (flows.targets == 0, flows.targets != 0)
        self._losses = flow_losses(spec, weights, flows)

    def of_candidate(self, weights: Floats) -> Score:
        benign, attack = self._levels(flow_losses(self._spec, weights, self._flows) - self._losses)
        return Score(benign, attack)

    def of_cohort(self, mean: Floats) -> Score:
        ahead, behind = (
            flow_losses(self._spec, self._weights + np.float32(step) * mean, self._flows)
            for step in (SHORT_STEP, -SHORT_STEP)
        )
        benign, attack = self._levels(ahead - self._losses)
        # Noise and overshoot cost the same in both directions, so the difference leaves them out.
        benign_margin, attack_margin = self._levels((_margins(behind) - _margins(ahead)) / (2 * SHORT_STEP))
        before, after = (sum(self._means(losses)) for losses in (self._losses, ahead))
        poor = before > POOR_LOSS * len(self._means(self._losses))
        return Score(
            benign, attack, False, benign_margin, attack_margin, poor and after > (1 - USEFUL_SHARE) * before
        )

    def _means(self, values: Floats) -> list[float]:
        return [float(values[kind].mean()) for kind in self._kinds if kind.any()]

    def _levels(self, changes: NDArray[np.floating]) -> list[int | None]:
        return [level_of(float(changes[kind].mean())) if kind.any() else None for kind in self._kinds]


def _margins(losses: Floats) -> NDArray[np.floating]:
    """The log-odds of the true class. An honest cohort that shifts the threshold adds to one kind's margin
    what it takes from the other's, whereas the loss would show only the damage."""
    return -np.log(np.expm1(np.maximum(losses, np.log1p(np.exp(-LOSS_BOUND)))))
