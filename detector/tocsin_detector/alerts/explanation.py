"""Which features drove a score: blank each in turn, and see how far the score falls."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tocsin_detector.alerts.alert import Reason
from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.features import flow, schema_of, table
from tocsin_detector.flows.schema import FLOW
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
        for row, own, top, fall in zip(
            rows[start:], windows[:, -1].tolist(), tops.tolist(), weights, strict=False
        ):
            yield [
                Reason(
                    feature=titles[place], value=_value(model.spec, titles[place], row, own), weight=weight
                )
                for place, weight in zip(top, fall, strict=True)
                if place == top[0] or weight > 0
            ]


def explain_unfamiliar(row: Mapping[str, Any]) -> list[Reason]:
    port = "" if row["dst_port"] is None else f" to port {row['dst_port']}"
    kind = (
        f"{flow.DIRECTIONS[row['direction']]} {row['transport']}{port} in state {row['state'] or 'unknown'}"
    )
    return [Reason(feature="kind", value=f"{kind}, not seen in calibration", weight=None)]


def _aspects(spec: ModelSpec) -> dict[str, list[int]]:
    """The features that stand for one thing, such as the flags of all the states."""
    if spec.flow_schema == FLOW.name:
        owners = [re.split("[=.]", name)[0] for name in flow.LAYOUT.names]
    else:
        owners = table.columns_of_features(schema_of(spec))
    aspects = defaultdict(list)
    for place, owner in enumerate(owners):
        aspects[owner].append(place)
    return aspects


def _value(spec: ModelSpec, aspect: str, row: Mapping[str, Any], own: Sequence[float]) -> str:
    if spec.flow_schema == FLOW.name and (text := flow.describe(aspect, own)):
        return text
    value = row[aspect]
    return "absent" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
