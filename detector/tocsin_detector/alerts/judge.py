"""From a batch of flows to each one's score and category, with all that is remembered between batches."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.alerts.alert import UNFAMILIAR, WATCHED
from tocsin_detector.alerts.evidence import PairEvidence
from tocsin_detector.alerts.scoring import Opinions, Scorer, Threshold
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.memory import Memory
from tocsin_detector.features.windows import Windower, Windows
from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.kinds import KINDS, SUSPICIOUS
from tocsin_detector.model.file import Model
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec


@dataclass(frozen=True)
class Judged:
    """In the batch's order."""

    windows: Windows
    scores: Floats
    places: NDArray[np.int64]
    """In `categories`: 0 unless the flow is flagged."""


def categories(spec: ModelSpec) -> tuple[str, ...]:
    return (*((BENIGN, *KINDS, SUSPICIOUS) if spec.memory else spec.classes), UNFAMILIAR, WATCHED)


class Judge:
    """The model may change from batch to batch."""

    def __init__(self, spec: ModelSpec, home: HomeNetwork | None = None) -> None:
        self.windower, self.evidence = Windower(spec, home), PairEvidence()

    @property
    def memories(self) -> dict[str, Memory]:
        return self.windower.behaviour.memories | self.evidence.memories

    def judge(self, model: Model, threshold: Threshold, flows: pl.DataFrame) -> Judged:
        return self.settle(model, threshold, flows, self.encode(model, flows))

    def encode(self, model: Model, flows: pl.DataFrame) -> Windows:
        """It shares nothing with `settle`, so it may run batches ahead in a thread of its own."""
        self.windower.spec = model.spec
        return self.windower.feed(flows)

    def settle(
        self,
        model: Model,
        threshold: Threshold,
        flows: pl.DataFrame,
        windows: Windows,
        opinions: Opinions | None = None,
    ) -> Judged:
        scores, places = self.weigh(model, threshold.score, windows, opinions)
        places[(places == 0) & threshold.unfamiliar(flows, windows, scores)] = categories(model.spec).index(
            UNFAMILIAR
        )
        return Judged(windows, scores, places)

    def weigh(
        self, model: Model, threshold: float, windows: Windows, opinions: Opinions | None = None
    ) -> tuple[Floats, NDArray[np.int64]]:
        scores, logits = opinions or Scorer(model).rows(windows)
        if (traces := windows.traces) is not None:
            scores = self.evidence.scores(traces, scores)
        flagged, places = np.flatnonzero(scores > threshold), np.zeros(len(scores), np.int64)
        logits = logits[:, flagged]
        places[flagged] = 1 + (
            logits.argmax(axis=0) if traces is None else self.evidence.kinds(traces[flagged], logits)
        )
        return scores[windows.judged], places[windows.judged]
