"""A model's judgement of each flow in a batch."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import flow, layout_of
from tocsin_detector.features.windows import Windows
from tocsin_detector.model.file import Model
from tocsin_detector.model.numpy_bilstm import SlidingBiLstm
from tocsin_detector.model.weights import Floats

_CHUNK = 2048


@dataclass(frozen=True)
class Threshold:
    """When a flow is flagged."""

    score: float = 0.0
    """A flow that scores above this is. The default is where an attack becomes the likelier."""
    familiar: frozenset[int] | None = field(default=None, repr=False)
    unfamiliar_score: float = -np.inf
    """If `familiar` is set, so is a flow of any other kind that scores above this."""

    def unfamiliar(self, windows: Windows, scores: Floats) -> NDArray[np.bool_]:
        if self.familiar is None:
            return np.zeros(len(windows), np.bool_)
        return ~np.isin(kinds_of(windows), list(self.familiar)) & (scores > self.unfamiliar_score)


def kinds_of(windows: Windows) -> NDArray[np.int64]:
    return flow.kinds(windows.features)[windows.judged]


class Scorer:
    """Gives each window's log-odds of being an attack, and its likeliest class of attack."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._sliding = SlidingBiLstm.of(model.spec, model.weights)

    def check(self) -> None:
        """Raises unless the model's architecture is known, allowed and fits its weights."""
        spec = self._model.spec
        self.inputs(np.zeros((1, spec.window, layout_of(spec).width), np.float32))

    def inputs(self, inputs: Floats) -> tuple[Floats, NDArray[np.int64]]:
        return _scores(self._logits(inputs))

    def windows(self, windows: Windows) -> tuple[Floats, NDArray[np.int64]]:
        if self._sliding:
            with _blas().limit(limits=1):
                return _scores(self._sliding.slide(windows.features, windows.earlier)[:, windows.judged])
        starts = range(0, max(len(windows), 1), _CHUNK)
        return _scores(np.hstack([self._logits(windows.inputs(slice(at, at + _CHUNK))) for at in starts]))

    def _logits(self, inputs: Floats) -> Floats:
        if self._sliding:
            with _blas().limit(limits=1):
                return self._sliding.forward(inputs)
        from tocsin_detector.model.torch_runner import log_probabilities

        return log_probabilities(self._model.spec, self._model.weights, inputs).T


@cache
def _blas() -> ThreadpoolController:
    """On matrices this small, more threads only spin on the core that is parsing the next batch."""
    return ThreadpoolController().select(user_api="blas")


def _scores(logits: Floats) -> tuple[Floats, NDArray[np.int64]]:
    if len(logits) == 2:
        scores, classes = logits[1] - logits[0], np.ones(logits.shape[1], np.int64)
    else:
        scores, classes = np.logaddexp.reduce(logits[1:]) - logits[0], 1 + logits[1:].argmax(axis=0)
    if not np.isfinite(scores).all():
        raise DetectorError("The model gives scores that are not finite numbers; it cannot be used.")
    return scores, classes
