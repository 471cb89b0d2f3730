"""The BiLSTM's forward pass for detection, in numpy. A test holds it equal to the torch module.

Consecutive windows share all but one flow, so each flow's gates are worked out once and the windows
slide over them. It also spares `tocsin detect` the two seconds and 200 MB that importing torch takes.
Arrays are (units, flows), which keeps each gate contiguous.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.features import flow
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec

_CHUNK = 2048


class SlidingBiLstm:
    def __init__(self, window: int, parameters: Sequence[Floats]) -> None:
        self._window = window
        self._embed, self._embed_bias, *lstm, self._head, self._head_bias = parameters
        self._hidden = hidden = lstm[1].shape[1]
        # torch's gates are input, forget, cell, output. With the three sigmoids put first and their inputs
        # halved, one tanh does for all four: sigmoid(x) = (1 + tanh(x / 2)) / 2.
        order = np.r_[: 2 * hidden, 3 * hidden : 4 * hidden, 2 * hidden : 3 * hidden]
        halves = np.repeat(np.array([0.5, 0.5, 0.5, 1], np.float32), hidden)[:, None]
        directions = (lstm[:4], lstm[4:])
        self._input = np.stack([halves * weights[order] for weights, _, _, _ in directions])
        self._recurrent = np.stack([halves * weights[order] for _, weights, _, _ in directions])
        self._bias = np.stack([halves * (first + second)[order] for _, _, first, second in directions])
        self._padding = self._gates(np.zeros((flow.LAYOUT.width, 1), np.float32))[1]

    @classmethod
    def of(cls, spec: ModelSpec, weights: Floats) -> Self | None:
        """None unless this is a BiLSTM over windows of flows."""
        if spec.architecture != "bilstm" or spec.flow_schema != FLOW.name or spec.window == 1:
            return None
        units, hidden, classes = spec.embedding, spec.hidden, len(spec.classes)
        lstm = [(4 * hidden, units), (4 * hidden, hidden), (4 * hidden, 1), (4 * hidden, 1)]
        shapes = [
            (units, flow.LAYOUT.width),
            (units, 1),
            *lstm,
            *lstm,
            (classes, 2 * hidden + units),
            (classes, 1),
        ]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        if ends[-1] != len(weights):
            return None
        parts = np.split(weights, ends[:-1])
        return cls(spec.window, [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])

    def slide(self, features: Floats, earlier: NDArray[np.int64]) -> Floats:
        """(classes, flows) logits of the window that ends at each flow, as `flow.encode` laid them out."""
        reach = self._window - 1
        logits = np.empty((len(self._head), len(earlier)), np.float32)
        for start in range(0, len(earlier), _CHUNK):
            depth = earlier[start : start + _CHUNK]
            count = len(depth)
            columns = features.T[:, max(start - reach, 0) : start + count]
            if start < reach:
                columns = np.pad(columns, ((0, 0), (reach - start, 0)))
            embedded, gates = self._gates(columns)
            steps = [gates[:, :, step : step + count] for step in range(self._window)]
            short = [np.flatnonzero(depth < reach - step) for step in range(self._window)]
            logits[:, start : start + count] = self._finish(steps, short, embedded[:, reach:])
        return logits

    def forward(self, inputs: Floats) -> Floats:
        """(classes, windows) logits of separate windows."""
        embedded, steps = zip(*(self._gates(inputs[:, step].T) for step in range(self._window)), strict=True)
        return self._finish(steps, [np.empty(0, np.int64)] * self._window, embedded[-1])

    def _gates(self, columns: Floats) -> tuple[Floats, Floats]:
        embedded = self._embed @ columns
        embedded += self._embed_bias
        np.maximum(embedded, 0, out=embedded)
        gates = self._input @ embedded
        gates += self._bias
        return embedded, gates

    def _finish(self, steps: Sequence[Floats], short: Sequence[NDArray[np.int64]], own: Floats) -> Floats:
        """`short[step]` lists the windows in which that step is padding."""
        hidden = self._hidden
        logits = self._head[:, 2 * hidden :] @ own + self._head_bias
        for direction, order in enumerate((range(self._window), range(self._window)[::-1])):
            state = cell = np.zeros((hidden, 1), np.float32)
            for step in order:
                gates = steps[step][direction].copy()
                gates[:, short[step]] = self._padding[direction]
                if step != order[0]:
                    gates += self._recurrent[direction] @ state
                np.tanh(gates, out=gates)
                gates[: 3 * hidden] *= 0.5
                gates[: 3 * hidden] += 0.5
                admit, keep, show, fresh = gates.reshape(4, hidden, -1)
                cell = admit * fresh + keep * cell
                state = show * np.tanh(cell)
            logits += self._head[:, direction * hidden : (direction + 1) * hidden] @ state
        return logits
