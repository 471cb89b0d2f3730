"""How well a model does on labelled flows."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from tocsin_detector.architectures.surprise import Surprise
from tocsin_detector.measures import Evaluation as Evaluation
from tocsin_detector.measures import count_outcomes, measure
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
    predicted = predict(spec, weights, samples.inputs)
    return measure(spec.classes, count_outcomes(samples.family_codes, samples.targets, predicted))


def _mean(values: NDArray[np.float32]) -> float | None:
    return float(values.mean()) if len(values) else None
