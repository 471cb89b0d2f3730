"""Which features drove the score of a table's row: blank each in turn, and see how far the score falls."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tocsin_detector.alerts.alert import Reason
from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.features import schema_of, table
from tocsin_detector.model.file import Model
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec

REASONS = 3
_WINDOWS_AT_ONCE = 64


def explain(model: Model, inputs: Floats, rows: Sequence[Mapping[str, Any]]) -> Iterator[list[Reason]]:
    """For each window, the features that raise its score most. `rows` are the judged flows."""
    aspects = _aspects(model.spec)
    masks = np.ones((inputs.shape[2], len(aspects) + 1), np.float32)
    for place, features in enumerate(aspects.values(), 1):
        masks[features, place] = 0
    titles, scorer = list(aspects), Scorer(model)
    for start in range(0, len(inputs), _WINDOWS_AT_ONCE):
        windows = inputs[start : start + _WINDOWS_AT_ONCE]
        # Laid out with the windows last, which is how the scorer reads them fastest.
        blanked = np.multiply(masks[:, :, None], windows.transpose(1, 2, 0).copy()[:, :, None], order="C")
        scores = scorer.inputs(blanked.reshape(*inputs.shape[1:], -1).transpose(2, 0, 1))[0].reshape(
            -1, len(windows)
        )
        falls = (scores[0] - scores[1:]).T.astype(np.float64)
        tops = np.argsort(-falls, axis=1, kind="stable")[:, :REASONS]
        weights = np.take_along_axis(falls, tops, axis=1).round(2).tolist()
        for row, top, fall in zip(rows[start:], tops.tolist(), weights, strict=False):
            yield [
                Reason(feature=titles[place], value=_value(row[titles[place]]), weight=weight)
                for place, weight in zip(top, fall, strict=True)
                if place == top[0] or weight > 0
            ]


def _aspects(spec: ModelSpec) -> dict[str, list[int]]:
    """The features that stand for one thing, such as the flags of all the states."""
    aspects = defaultdict(list)
    for place, owner in enumerate(table.columns_of_features(schema_of(spec))):
        aspects[owner].append(place)
    return aspects


def _value(value: object) -> str:
    return "absent" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
