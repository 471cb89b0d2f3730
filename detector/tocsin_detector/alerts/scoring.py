"""A network's opinion of each flow in a batch, and when a score is flagged."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import flow, layout_of
from tocsin_detector.features.windows import Windows
from tocsin_detector.model.file import Model
from tocsin_detector.model.numpy_bilstm import in_numpy
from tocsin_detector.model.weights import Floats

_CHUNK = 2048

Opinions = tuple[Floats, Floats]
"""What a `Scorer` gives."""


@dataclass(frozen=True)
class Threshold:
    """When a flow is flagged."""

    score: float = 0.0
    """A flow that scores above this is. The default is where an attack becomes the likelier."""
    familiar: frozenset[int] | None = field(default=None, repr=False)
    unfamiliar_score: float = -np.inf
    """If `familiar` is set, so is a flow of any other shape that scores above this."""

    def unfamiliar(self, flows: pl.DataFrame, windows: Windows, scores: Floats) -> NDArray[np.bool_]:
        if self.familiar is None:
            return np.zeros(len(windows), np.bool_)
        known = np.isin(flow.shapes(flows, windows.directions), list(self.familiar))
        return ~known & (scores > self.unfamiliar_score)


class Scorer:
    """Gives each window's own log-odds of being an attack, and the logits that tell attacks apart: those of the
    kinds for a model with memory, else those of its classes of attack."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._numpy = in_numpy(model.spec, model.weights)

    def check(self) -> None:
        """Raises unless the model's architecture is known, allowed and fits its weights."""
        spec = self._model.spec
        self.inputs(np.zeros((1, spec.window, layout_of(spec).width), np.float32))

    def inputs(self, inputs: Floats) -> Opinions:
        starts = range(0, max(len(inputs), 1), _CHUNK)
        return self._split(np.hstack([self._logits(inputs[at : at + _CHUNK]) for at in starts]))

    def rows(self, windows: Windows) -> Opinions:
        """For each row of the windows' features. Those that are only recalled may have any values."""
        if self._numpy:
            with _blas().limit(limits=1):
                return self._split(self._numpy.of_rows(windows))
        logits = np.zeros((len(self._model.spec.classes), len(windows.features)), np.float32)
        for at in range(0, len(windows), _CHUNK):
            part = slice(at, at + _CHUNK)
            logits[:, windows.judged[part]] = self._logits(windows.inputs(part))
        return self._split(logits)

    def _logits(self, inputs: Floats) -> Floats:
        if self._numpy:
            with _blas().limit(limits=1):
                return self._numpy.forward(inputs)
        from tocsin_detector.model.torch_runner import log_probabilities

        return log_probabilities(self._model.spec, self._model.weights, inputs).T

    def _split(self, logits: Floats) -> Opinions:
        classes = len(self._model.spec.classes)
        attack = logits[1] if classes == 2 else np.logaddexp.reduce(logits[1:classes])
        if not np.isfinite(scores := attack - logits[0]).all():
            raise DetectorError("The model gives scores that are not finite numbers; it cannot be used.")
        return scores, logits[classes if self._model.spec.memory else 1 :]


@cache
def _blas() -> ThreadpoolController:
    """On matrices this small, more threads only spin on the core that is parsing the next batch."""
    return ThreadpoolController().select(user_api="blas")
