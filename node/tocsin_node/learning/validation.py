"""What a site's validation flows say of a model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.losses import entropies, softened
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import judging_sample, own_families
from tocsin_ledger.record.charter import Charter

SCORING_FLOWS, ADOPTING_FLOWS = 256, 4096  # of each of benign and attack
_PAIRINGS = 31  # attacks for each benign flow; all pairs would tell little more
SMALLEST_FAMILY = 100  # with fewer flows, a few odd labels would get the say of a whole site


def guarded_flows(charter: Charter, spec: ModelSpec, training: Samples, validation: Samples) -> Samples:
    """What a site judges models on. Scores get no noise, so under a privacy budget training flows stay out."""
    return validation if spec.label_free or charter.privacy else with_every_family(validation, training, 0)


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


@dataclass(frozen=True)
class Measure:
    """One model on one site's flows."""

    entropies: Floats
    benign: float | None
    attack: float | None
    """The losses, weighed as training weighs them. None where the site has no such flows."""
    errors: NDArray[np.float64]
    """For the site's own benign flows and each of its own families of attack, the expected share misjudged."""
    depths: NDArray[np.float64]
    """For the same, the mean cross-entropy."""

    @property
    def loss(self) -> float:
        return (self.benign or 0) + (self.attack or 0)


class Validator:
    def __init__(self, spec: ModelSpec, flows: Samples) -> None:
        # Flows are drawn by their shares, so the same one may come many times. It is judged once.
        firsts: dict[tuple[int, bytes], int] = {}
        keys = zip(flows.targets.tolist(), map(np.ndarray.tobytes, flows.inputs), strict=True)
        copied = np.fromiter((firsts.setdefault(key, row) for row, key in enumerate(keys)), np.intp)
        rows, self._places = np.unique(copied, return_inverse=True)
        self._spec, self._distinct = spec, flows[rows]
        self._kinds = flows.targets == 0, flows.targets != 0
        # Training gives each class of attack the weight of benign; a gate that did not would vote that away.
        self._weights = (1 / (len(spec.classes) - 1), 1)
        self.families = own_families(flows)

    def measure(self, weights: Floats) -> Measure:
        each = entropies(self._spec, weights, self._distinct)[self._places]
        losses, errors = softened(each), -np.expm1(-each)
        benign, attack = (
            weight * float(losses[kind].mean()) if kind.any() else None
            for weight, kind in zip(self._weights, self._kinds, strict=True)
        )
        shares, depths = (
            np.array([v[part].mean() for part in self.families.values()], np.float64) for v in (errors, each)
        )
        return Measure(each, benign, attack, shares, depths)

    def cost(self, measure: Measure) -> float:
        """The loss, with false alarms and the mean family's misses added: in the loss, a rare family hardly shows."""
        kinds = np.split(measure.errors, [int(BENIGN in self.families)])
        return measure.loss + sum(float(errors.mean()) for errors in kinds if len(errors))

    def confusion(self, measure: Measure) -> float:
        """The loss in telling a benign flow from an attack, which no shift of the threshold changes."""
        margins = -np.log(np.expm1(np.maximum(measure.entropies, 1e-6)))
        benign, attack = (margins[kind] for kind in self._kinds)
        if not len(benign) or not len(attack):
            return 0
        partners = (np.arange(len(benign))[:, None] + np.arange(_PAIRINGS) * len(attack) // _PAIRINGS) % len(
            attack
        )
        return float(softened(np.logaddexp(0, -(benign[:, None] + attack[partners]) / 2)).mean())


class ModelChoice:
    """Which of two models a site would rather detect with."""

    def __init__(self, spec: ModelSpec, validation: Samples) -> None:
        self._validator = Validator(spec, judging_sample(spec, validation, ADOPTING_FLOWS))
        self._costs: dict[bytes, float] = {}

    def better(self, old: Floats | None, new: Floats) -> Floats:
        """The new one, unless it is worse."""
        if old is None:
            return new
        known = self._costs
        self._costs = {
            key: known[key] if key in known else self._validator.cost(self._validator.measure(weights))
            for key, weights in ((old.tobytes(), old), (new.tobytes(), new))
        }
        return new if self._costs[new.tobytes()] <= self._costs[old.tobytes()] else old
