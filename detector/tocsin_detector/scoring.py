"""A model's judgement of each flow in a batch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import flow
from tocsin_detector.features.windows import Windows
from tocsin_detector.model_file import Model
from tocsin_detector.network import log_probabilities
from tocsin_detector.weights import Floats

_CHUNK = 2048
# Each thread runs whole chunks on its own network, so their number cannot change a result.
_threads = ThreadPoolExecutor(2, "score")


@dataclass(frozen=True)
class Threshold:
    """When a flow is flagged."""

    score: float = 0.0
    """A flow that scores above this is. The default is where an attack becomes the likelier."""
    familiar: frozenset[int] | None = field(default=None, repr=False)
    """If set, so is a flow whose kind is not one of these."""

    def unfamiliar(self, windows: Windows) -> NDArray[np.bool_]:
        if self.familiar is None:
            return np.zeros(len(windows), np.bool_)
        return ~np.isin(kinds_of(windows), list(self.familiar))


def kinds_of(windows: Windows) -> NDArray[np.int64]:
    return flow.kinds(windows.features)[windows.rows[:, -1]]


def score_inputs(model: Model, inputs: Floats) -> tuple[Floats, NDArray[np.int64]]:
    """Each window's log-odds of being an attack, and its likeliest class of attack."""
    logs = log_probabilities(model.spec, model.weights, inputs)
    scores = np.logaddexp.reduce(logs[:, 1:], axis=1) - logs[:, 0]
    if not np.isfinite(scores).all():
        raise DetectorError("The model gives scores that are not finite numbers; it cannot be used.")
    return scores, 1 + logs[:, 1:].argmax(axis=1)


def score_windows(model: Model, windows: Windows) -> tuple[Floats, NDArray[np.int64]]:
    def score_chunk(start: int) -> tuple[Floats, NDArray[np.int64]]:
        return score_inputs(model, windows.inputs(slice(start, start + _CHUNK)))

    if len(windows) <= _CHUNK:
        return score_chunk(0)
    scores, classes = zip(*_threads.map(score_chunk, range(0, len(windows), _CHUNK)), strict=True)
    return np.concatenate(scores), np.concatenate(classes)
