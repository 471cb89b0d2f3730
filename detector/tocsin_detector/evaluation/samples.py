"""Tries a model on labelled windows with the detector's own scorer."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.evaluation.metrics import Evaluation, Prediction, count_outcomes, measure
from tocsin_detector.model.file import Model
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples

_WINDOWS_AT_ONCE = 2048


def predicted(scores: Floats, classes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Benign unless an attack is the likelier, and then the likeliest class of attack."""
    return np.where(scores > 0, classes, 0)


def predict(spec: ModelSpec, weights: Floats, inputs: Floats) -> NDArray[np.int64]:
    scorer, classes = Scorer(Model(spec, weights)), np.empty(len(inputs), np.int64)
    for start in range(0, len(inputs), _WINDOWS_AT_ONCE):
        part = slice(start, start + _WINDOWS_AT_ONCE)
        classes[part] = predicted(*scorer.inputs(inputs[part]))
    return classes


def count_predictions(spec: ModelSpec, weights: Floats, samples: Samples) -> Counter[Prediction]:
    return count_outcomes(samples.family_codes, samples.targets, predict(spec, weights, samples.inputs))


def evaluate(spec: ModelSpec, weights: Floats, samples: Samples) -> Evaluation:
    return measure(spec.classes, count_predictions(spec, weights, samples))
