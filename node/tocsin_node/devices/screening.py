"""Which devices' updates a gateway takes, and how much each weighs. No I/O.

Honest devices differ too much to be compared with each other, and a majority of them may be poisoned. So each
update is held against the gateway's own update, and tried on the gateway's own validation flows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.features import feature_names
from tocsin_detector.model.torch_runner import log_probabilities, network_with
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples

LONGEST, SHORTEST = 2.5, 0.001  # times the usual length
LOWEST_COSINE = -0.1
MOST_LOPSIDED = 0.45  # the share of weights that move one way, less the share that move the other
MOST_UNMIRRORED, _ROUNDING = 0.02, 2**-15
BLIND_LOG_ODDS, BLINDING_FALL = -4.0, 2.0
FALL_WITH_MEMORY = 4.5
TRIGGER_FALL = 4.0  # in log-odds
TRUST_MEMORY, LEAST_TRUST = 0.7, 0.3
_FLOWS_PER_FAMILY, _MOST_FAMILIES = 32, 32
_EDITED_FLOWS, _MOST_EDITS = 16, 128


class DropReason(StrEnum):
    EMPTY = "empty"
    TOO_LONG = "too long"
    OPPOSED = "opposed to the gateway's"
    LOPSIDED = "moves most weights one way"
    UNTRAINED = "not the result of training"
    BLINDING = "hides a family of attacks"
    TRIGGER = "lets one field hide attacks"
    DISTRUSTED = "too little trust"


@dataclass(frozen=True)
class Ruling:
    fault: DropReason | None
    trust: float
    """The device's, after this update."""


class Screen:
    """One round's. `reach` is the charter's, and stands in for the gateway's update when that is shorter."""

    def __init__(
        self, spec: ModelSpec, weights: Floats, own: Floats, validation: Samples, reach: float, seed: int
    ) -> None:
        self._spec, self._weights, self._own = spec, weights, own
        self._usual = max(_length(own), reach)
        # The gateway's own update shows whether that rule holds for this network, which may be a plug-in.
        self._mirrored = own.any() and _is_mirrored(spec, own)
        random = np.random.default_rng(seed)
        attacks = validation[validation.targets != 0]
        strata = sorted(attacks.strata, key=len)[-_MOST_FAMILIES:] if len(attacks) else []
        self._trials = [attacks.inputs[random.choice(rows, _FLOWS_PER_FAMILY)] for rows in strata]
        self._families = len(strata)
        if strata:
            examples = random.permutation(np.concatenate(self._trials))[:_EDITED_FLOWS]
            self._trials += [examples, *_edits(spec, examples, random)]
            self._before = self._log_odds(weights)

    def rule(self, change: Floats, trust: float) -> Ruling:
        fault = self._fault(change)
        # A device whose flows the model already knows has nothing to send, and has done no harm.
        if fault is DropReason.EMPTY:
            return Ruling(fault, trust)
        after = TRUST_MEMORY * trust + (1 - TRUST_MEMORY) * (fault is None)
        return Ruling(fault or (DropReason.DISTRUSTED if trust < LEAST_TRUST else None), after)

    def mean(self, changes: Mapping[str, Floats], rulings: Mapping[str, Ruling]) -> Floats:
        """Weighted by trust, the gateway's own being 1. No device's update counts for more than the usual length."""
        total, weight = self._own.astype(np.float64), 1.0
        for name, ruling in rulings.items():
            if ruling.fault is None:
                total += ruling.trust * min(1, self._usual / _length(changes[name])) * changes[name]
                weight += ruling.trust
        return (total / weight).astype(np.float32)

    def _fault(self, change: Floats) -> DropReason | None:
        if not np.isfinite(change).all() or (length := _length(change)) > LONGEST * self._usual:
            return DropReason.TOO_LONG
        if length < SHORTEST * self._usual:
            return DropReason.EMPTY
        if (change * self._own).mean() < LOWEST_COSINE * length * self._usual:
            return DropReason.OPPOSED
        if abs(np.sign(change).mean()) > MOST_LOPSIDED:
            return DropReason.LOPSIDED
        if self._mirrored and not _is_mirrored(self._spec, change):
            return DropReason.UNTRAINED
        if not self._trials:
            return None
        after = self._log_odds(self._weights + change)
        fall, families = self._before - after, slice(self._families)
        # An honest device that sees no attacks lowers their scores too, but stops once its own flows are settled.
        # With memory its drills hold it back instead.
        blinded = (after < BLIND_LOG_ODDS) & (fall > BLINDING_FALL)
        if (fall > FALL_WITH_MEMORY if self._spec.memory else blinded)[families].any():
            return DropReason.BLINDING
        if (fall[self._families :] - fall[self._families]).max() > TRIGGER_FALL:
            return DropReason.TRIGGER
        return None

    def _log_odds(self, weights: Floats) -> NDArray[np.float64]:
        """For each trial, the mean log-odds that its flows are attacks."""
        logs = log_probabilities(self._spec, weights, np.concatenate(self._trials))
        each = np.logaddexp.reduce(logs[:, 1:], axis=1) - logs[:, 0]
        sizes = np.array([len(trial) for trial in self._trials])
        return np.asarray(np.add.reduceat(each, np.cumsum(sizes) - sizes) / sizes, np.float64)


def _is_mirrored(spec: ModelSpec, change: Floats) -> bool:
    """Of two classes, training takes from one's output weights just what it gives the other's, on any flows."""
    matrices = [each for each in network_with(spec, change).module.parameters() if each.ndim == 2]
    if not matrices or len(head := matrices[-1].detach().numpy()) != 2:
        return False
    return bool(abs(head.sum(axis=0)).mean() <= MOST_UNMIRRORED * abs(head).sum(axis=0).mean() + _ROUNDING)


def _edits(spec: ModelSpec, windows: Floats, random: np.random.Generator) -> list[Floats]:
    """For each word of each field, such as a kind of port, the same windows with the judged flow given that word."""
    fields = np.array([name.partition("=")[0] if "=" in name else "" for name in feature_names(spec)])
    edits = []
    for word in random.permutation(np.flatnonzero(fields != ""))[:_MOST_EDITS]:
        edited = windows.copy()
        edited[:, -1, fields == fields[word]] = 0
        edited[:, -1, word] = 1
        edits.append(edited)
    return edits


def _length(change: Floats) -> float:
    return math.sqrt(np.square(change, dtype=np.float64).mean())
