"""How well a model does on labelled flows."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tocsin_detector.architectures.surprise import Surprise
from tocsin_detector.errors import DetectorError
from tocsin_detector.network import log_probabilities, network_with
from tocsin_detector.samples import Samples
from tocsin_detector.spec import ModelSpec
from tocsin_detector.weights import Floats

LOSS_BOUND = 4.0
"""The most that one flow adds to a loss, in nats, so that a few wrong labels cannot decide a score."""


class Losses(NamedTuple):
    """Mean bounded cross-entropy of each kind of flow, or None where there is none of that kind."""

    benign: float | None
    attack: float | None


@dataclass(frozen=True)
class ClassResult:
    flows: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class FamilyResult:
    flows: int
    flagged: float
    """The share that was called an attack of any class."""


@dataclass(frozen=True)
class Evaluation:
    flows: int
    recall: float | None
    """The share of attack flows that were called an attack of any class."""
    false_alarm_rate: float | None
    accuracy: float
    macro_f1: float
    """Over the classes that occur or were predicted."""
    classes: dict[str, ClassResult]
    families: dict[str, FamilyResult]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def unbounded_losses(spec: ModelSpec, weights: Floats, samples: Samples) -> Floats:
    """Each flow's cross-entropy, or the loss that a label-free model defines for itself."""
    if isinstance(module := network_with(spec, weights).module, Surprise):
        inputs, benign = torch.from_numpy(samples.inputs), torch.from_numpy(samples.targets == 0)
        with torch.inference_mode():
            return module.flow_losses(inputs, benign).numpy()
    return -log_probabilities(spec, weights, samples.inputs)[np.arange(len(samples)), samples.targets]


def flow_losses(spec: ModelSpec, weights: Floats, samples: Samples) -> Floats:
    # fmin, because weights that overflow to NaN must get the worst loss rather than none.
    return np.fmin(unbounded_losses(spec, weights, samples), np.float32(LOSS_BOUND))


def losses(spec: ModelSpec, weights: Floats, samples: Samples) -> Losses:
    each, benign = flow_losses(spec, weights, samples), samples.targets == 0
    return Losses(_mean(each[benign]), _mean(each[~benign]))


def predict(spec: ModelSpec, weights: Floats, inputs: Floats) -> NDArray[np.int64]:
    """Benign unless an attack is the likelier, and then the likeliest class of attack."""
    logs = log_probabilities(spec, weights, inputs)
    return np.where(logs[:, 0] >= np.log(0.5), 0, 1 + logs[:, 1:].argmax(axis=1))


def evaluate(spec: ModelSpec, weights: Floats, samples: Samples) -> Evaluation:
    if not len(samples):
        raise DetectorError("There are no labelled flows to evaluate on.")
    predicted, targets = predict(spec, weights, samples.inputs), samples.targets
    flagged = predicted != 0
    classes = {name: _class_result(targets == i, predicted == i) for i, name in enumerate(spec.classes)}
    names, family_of = samples.family_codes
    sizes, hits = np.bincount(family_of), np.bincount(family_of, weights=flagged)
    return Evaluation(
        flows=len(samples),
        recall=_mean(flagged[targets != 0]),
        false_alarm_rate=_mean(flagged[targets == 0]),
        accuracy=float((predicted == targets).mean()),
        macro_f1=float(np.mean([result.f1 for result in classes.values() if result.f1 is not None])),
        classes=classes,
        families={
            name: FamilyResult(int(size), float(hit / size))
            for name, size, hit in zip(names, sizes, hits, strict=True)
        },
    )


def _class_result(actual: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> ClassResult:
    either = int(actual.sum() + predicted.sum())
    return ClassResult(
        flows=int(actual.sum()),
        precision=_mean(actual[predicted]),
        recall=_mean(predicted[actual]),
        f1=2 * int((actual & predicted).sum()) / either if either else None,
    )


def _mean(values: NDArray[np.float32] | NDArray[np.bool_]) -> float | None:
    return float(values.mean()) if len(values) else None
