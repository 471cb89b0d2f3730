"""Fading sums for each of many keys, in bounded memory, updated a batch at a time.

A sum is what its key has had so far, each value faded by the time since. For flows in order of time, the sums
do not depend on where the batches are cut.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats

_ROW_BITS = 16
MOST_ROWS = 1 << _ROW_BITS
"""In one batch. A row's number is sorted along with its key, in place of the key's lowest bits."""
_ROW_MASK = np.uint64(MOST_ROWS - 1)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

Keys = NDArray[np.uint64]


def combined(first: Keys, second: NDArray[np.integer]) -> Keys:
    """One well-mixed key from two, in this order."""
    keys = (first * _GOLDEN + second.astype(np.uint64)) * _GOLDEN
    mixed: Keys = (keys ^ keys >> np.uint64(32)) * _GOLDEN
    return mixed


class Memory:
    PARTS = ("keys", "sums", "times", "worth")

    def __init__(self, seconds: Mapping[str, float], most: int) -> None:
        """`seconds` names the sums, and gives the time in which each fades to 1/e. `most` keys are kept."""
        self.names, self._most = list(seconds), most
        self.rates = np.array([1 / each for each in seconds.values()], np.float32)
        self.sums, self.times = np.zeros((0, len(seconds)), np.float32), np.zeros(0)
        self._worth = np.zeros(0, np.int64)
        self._keys, self._slots = np.zeros(0, np.uint64), np.zeros(0, np.int32)
        self._rows_seen = 0

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def size(self) -> int:
        """The bytes that `arrays` would give."""
        return len(self) * (24 + 4 * len(self.names))

    def visit(self, keys: Keys, times: NDArray[np.float64]) -> "Visit":
        """The rows must be in order of time, at least one and at most MOST_ROWS."""
        if len(self) > self._most:
            self._forget()
        tagged = np.sort(keys & ~_ROW_MASK | np.arange(len(keys), dtype=np.uint64))
        order, keys = (tagged & _ROW_MASK).astype(np.intp), tagged & ~_ROW_MASK
        bounds = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
        slots, unknown = self._place(keys[bounds[:-1]])
        # A key that came back outlives those seen once, so that a flood of forged sources cannot flush it.
        self._rows_seen += len(keys)
        self._worth[slots] = self._rows_seen + (~unknown | (np.diff(bounds) > 1)) * 16 * self._most
        return Visit(self, order, bounds, slots, unknown, times[order])

    def arrays(self) -> dict[str, np.ndarray]:
        slots = self._slots
        parts = (self._keys, self.sums[slots], self.times[slots], self._worth[slots] - self._rows_seen)
        return dict(zip(self.PARTS, parts, strict=True))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes what `arrays` gave."""
        self._make_room(count := len(arrays["keys"]))
        self._keys, self._slots, self._rows_seen = arrays["keys"], np.arange(count, dtype=np.int32), 0
        self.sums[:count], self.times[:count], self._worth[:count] = (arrays[part] for part in self.PARTS[1:])

    def _place(self, keys: Keys) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        places = np.searchsorted(self._keys, keys)
        unknown, slots = np.ones(len(keys), np.bool_), np.empty(len(keys), np.int32)
        if held := len(self):
            nearest = np.minimum(places, held - 1)
            unknown, slots = self._keys[nearest] != keys, self._slots[nearest]
        if count := int(np.count_nonzero(unknown)):
            slots[unknown] = np.arange(held, held + count)
            self._make_room(held + count)
            self.sums[held : held + count] = 0
            self._keys = np.insert(self._keys, places[unknown], keys[unknown])
            self._slots = np.insert(self._slots, places[unknown], slots[unknown])
        return slots, unknown

    def _make_room(self, count: int) -> None:
        if count > len(self.times):
            more = max(count, min(2 * count, self._most + MOST_ROWS)) - len(self.times)
            self.sums = np.pad(self.sums, ((0, more), (0, 0)))
            self.times, self._worth = np.pad(self.times, (0, more)), np.pad(self._worth, (0, more))

    def _forget(self) -> None:
        count = self._most * 3 // 4
        kept = np.sort(np.argpartition(-self._worth[self._slots], count)[:count])
        slots = self._slots[kept]
        self.sums[:count], self.times[:count] = self.sums.take(slots, axis=0), self.times[slots]
        self._worth[:count] = self._worth[slots]
        self._keys, self._slots = self._keys[kept], np.arange(count, dtype=np.int32)


class Visit:
    """One batch at its keys. All that it takes and gives is in the batch's order."""

    def __init__(
        self,
        memory: Memory,
        order: NDArray[np.intp],
        bounds: NDArray[np.intp],
        slots: NDArray[np.int32],
        unknown: NDArray[np.bool_],
        times: NDArray[np.float64],
    ) -> None:
        self._memory, self._order, self._slots, self._unknown = memory, order, slots, unknown
        self._starts, self._ends = bounds[:-1], bounds[1:] - 1
        before = np.roll(times, 1)
        before[self._starts] = np.where(unknown, times[self._starts], memory.times[slots])
        # Sensors log a flow when it ends, so a long one may start before the last that was read.
        self._gaps = np.minimum(np.abs(times - before), 1e9).astype(np.float32)
        memory.times[slots] = times[self._ends]
        self._places = np.empty_like(order)
        self._places[order] = np.arange(len(order))

    @cached_property
    def first(self) -> NDArray[np.bool_]:
        """The rows whose key was unknown until then."""
        first = np.zeros(len(self._order), np.bool_)
        first[self._order[self._starts[self._unknown]]] = True
        return first

    @cached_property
    def gaps(self) -> Floats:
        """The seconds since the key's last row, or 0."""
        return self._gaps[self._places]

    def renewal(self, seconds: float) -> Floats:
        """How much of the key had faded in that time: 1 for a new one. A sum of these, fading alike, counts the
        distinct keys of late, and does so in the same way after an hour and after a year."""
        renewal: Floats = np.where(self.first, 1, -np.expm1(-self.gaps / np.float32(seconds)))
        return renewal

    def add(
        self, values: Mapping[str, NDArray[np.number] | NDArray[np.bool_] | int], keep: float = 1
    ) -> dict[str, Floats]:
        """Each sum after each row. Besides the time, every row fades the sums to `keep` of themselves."""
        memory = self._memory
        sums = np.empty((len(memory.names), len(self._order)), np.float32)
        for row, name in zip(sums, memory.names, strict=True):
            row[:] = value[self._order] if isinstance(value := values[name], np.ndarray) else value
        rates, rate_of = np.unique(memory.rates, return_inverse=True)
        fading = np.exp(np.maximum(-rates[:, None] * self._gaps, -20))[rate_of] * np.float32(keep)
        sums[:, self._starts] += fading[:, self._starts] * memory.sums.take(self._slots, axis=0).T
        fading[:, self._starts] = 0
        _accumulate(fading, sums)
        memory.sums[self._slots] = sums[:, self._ends].T
        return dict(zip(memory.names, sums.take(self._places, axis=1), strict=True))


def _accumulate(fading: Floats, sums: Floats) -> None:
    """Does `sums[:, i] += fading[:, i] * sums[:, i - 1]` for each i in turn, by halving: neighbours are joined."""
    if (count := sums.shape[1]) < 2:
        return
    even, odd = slice(0, count - 1, 2), slice(1, count, 2)
    joined = sums[:, odd] + fading[:, odd] * sums[:, even]
    _accumulate(fading[:, odd] * fading[:, even], joined)
    sums[:, odd] = joined
    sums[:, 2::2] += fading[:, 2::2] * joined[:, : (count - 1) // 2]
