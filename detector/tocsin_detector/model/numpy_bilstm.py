"""The BiLSTM's forward pass for detection, in numpy. A test holds it equal to the torch module.

It spares `tocsin detect` the two seconds and 200 MB that importing torch takes. Arrays are (units, flows), which
keeps each gate contiguous.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.features import behaviour, flow
from tocsin_detector.features.windows import Windows
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.kinds import KINDS
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec

_CHUNK = 2048


def in_numpy(spec: ModelSpec, weights: Floats) -> "MemoryBiLstm | SlidingBiLstm | None":
    """None unless this is a BiLSTM over flows, with as many weights as it takes."""
    if spec.architecture != "bilstm" or spec.flow_schema != FLOW.name or (spec.window == 1) != spec.memory:
        return None
    units, hidden = spec.embedding, spec.hidden
    widths = behaviour.LAYOUT.group_widths if spec.memory else [flow.LAYOUT.width]
    heads = [len(KINDS)] * spec.memory + [len(spec.classes)]
    shapes = [
        *(shape for width in widths for shape in ((units, width), (units, 1))),
        *[(4 * hidden, units), (4 * hidden, hidden), (4 * hidden, 1), (4 * hidden, 1)] * 2,
        *(shape for size in heads for shape in ((size, 2 * hidden + units), (size, 1))),
    ]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    if ends[-1] != len(weights):
        return None
    parts = [part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True)]
    return MemoryBiLstm(parts) if spec.memory else SlidingBiLstm(spec.window, parts)


class _Lstm:
    def __init__(self, parameters: Sequence[Floats]) -> None:
        self._hidden = hidden = parameters[1].shape[1]
        # torch's gates are input, forget, cell, output. exp takes half the time of tanh, so all four come from
        # one exp: sigmoid(x) = 1 / (1 + exp(-x)), and tanh(x) = 2 sigmoid(2 x) - 1. Forgetting is put last, since
        # the first step has nothing to forget.
        order = np.r_[:hidden, 2 * hidden : 4 * hidden, hidden : 2 * hidden]
        scales = np.repeat(np.array([-1, -2, -1, -1], np.float32), hidden)[:, None]
        directions = (parameters[:4], parameters[4:])
        self._input = np.stack([scales * weights[order] for weights, _, _, _ in directions])
        self._recurrent = np.stack([scales * weights[order] for _, weights, _, _ in directions])
        self._bias = np.stack([scales * (first + second)[order] for _, _, first, second in directions])

    def gates(self, embedded: Floats) -> Floats:
        """What a step gives each direction's gates."""
        gates = self._input @ embedded
        gates += self._bias
        return gates

    def final_states(self, steps: Sequence[Floats]) -> list[Floats]:
        """Of both directions. It overwrites the steps' gates."""
        hidden, states = self._hidden, []
        for direction, order in enumerate((steps, steps[::-1])):
            state: np.ndarray = np.zeros((hidden, 1), np.float32)
            cell: np.ndarray = state
            for place, step in enumerate(order):
                gates = step[direction, : (4 if place else 3) * hidden]
                if place:
                    gates += self._recurrent[direction] @ state
                admit, fresh, show, *keep = _one_plus_exp(gates).reshape(
                    len(gates) // hidden, hidden, gates.shape[1]
                )
                admitted = (2 / fresh - 1) / admit
                cell = admitted + cell / keep[0] if keep else admitted
                state = (2 / _one_plus_exp(-2 * cell) - 1) / show
            states.append(state)
        return states


def _one_plus_exp(values: np.ndarray) -> np.ndarray:
    """In place. What overflows is infinite, and so gives a sigmoid of 0."""
    with np.errstate(over="ignore"):
        np.exp(values, out=values)
    values += 1
    return values


def _embedded(weights: Floats, bias: Floats, columns: Floats) -> Floats:
    embedded = weights @ columns
    embedded += bias
    np.maximum(embedded, 0, out=embedded)
    return embedded


class MemoryBiLstm:
    """Its logits are those of the two classes, and then those of the kinds."""

    def __init__(self, parameters: Sequence[Floats]) -> None:
        *embedding, naming, naming_bias, head, head_bias = parameters
        self._embedding, self._lstm = embedding[:-8], _Lstm(embedding[-8:])
        self._heads, self._biases = np.vstack([head, naming]), np.vstack([head_bias, naming_bias])
        self._cuts = np.cumsum(behaviour.LAYOUT.group_widths)[:-1]

    def of_rows(self, windows: Windows) -> Floats:
        return self.forward(windows.features[:, None])

    def forward(self, inputs: Floats) -> Floats:
        logits = np.empty((len(self._heads), len(inputs)), np.float32)
        for start in range(0, len(inputs), _CHUNK):
            groups = np.split(inputs[start : start + _CHUNK, 0].T, self._cuts)
            steps = list(map(_embedded, self._embedding[::2], self._embedding[1::2], groups))
            states = self._lstm.final_states(list(map(self._lstm.gates, steps)))
            summary = np.vstack([*states, sum(steps[1:], steps[0]) / len(steps)])
            logits[:, start : start + _CHUNK] = self._heads @ summary + self._biases
        return logits


class SlidingBiLstm:
    """Consecutive windows share all but one flow, so each flow's gates are worked out once."""

    def __init__(self, window: int, parameters: Sequence[Floats]) -> None:
        self._window = window
        self._embed, self._embed_bias, *lstm, self._head, self._head_bias = parameters
        self._lstm = _Lstm(lstm)
        self._padding = self._gates(np.zeros((flow.LAYOUT.width, 1), np.float32))[1]

    def of_rows(self, windows: Windows) -> Floats:
        """(classes, rows) logits of the window that ends at each row of the features."""
        reach, earlier = self._window - 1, windows.earlier
        logits = np.empty((len(self._head), len(earlier)), np.float32)
        for start in range(0, len(earlier), _CHUNK):
            depth: NDArray[np.int64] = earlier[start : start + _CHUNK]
            count = len(depth)
            columns = windows.features.T[:, max(start - reach, 0) : start + count]
            if start < reach:
                columns = np.pad(columns, ((0, 0), (reach - start, 0)))
            embedded, gates = self._gates(columns)
            steps = [gates[:, :, step : step + count].copy() for step in range(self._window)]
            for step, each in enumerate(steps):
                each[:, :, np.flatnonzero(depth < reach - step)] = self._padding
            logits[:, start : start + count] = self._finish(steps, embedded[:, reach:])
        return logits

    def forward(self, inputs: Floats) -> Floats:
        """(classes, windows) logits of separate windows."""
        embedded, steps = zip(*(self._gates(inputs[:, step].T) for step in range(self._window)), strict=True)
        return self._finish(steps, embedded[-1])

    def _gates(self, columns: Floats) -> tuple[Floats, Floats]:
        embedded = _embedded(self._embed, self._embed_bias, columns)
        return embedded, self._lstm.gates(embedded)

    def _finish(self, steps: Sequence[Floats], own: Floats) -> Floats:
        logits: Floats = self._head @ np.vstack([*self._lstm.final_states(steps), own]) + self._head_bias
        return logits
