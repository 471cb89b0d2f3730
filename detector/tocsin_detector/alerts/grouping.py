"""Decides which flagged flows belong to one alert. It sees keys and times only.

In order:
1. A flow joins the open group of its source.
2. A flow from outside joins the group of its target, once MANY_SOURCES have a group against that target.
3. Otherwise it opens a group for its source or, with MOST_OPEN groups open, joins one overflow group.
Flows of different categories or directions never share a group.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features.flow import DIRECTIONS

IDLE_SECONDS = 900.0
LONGEST_SECONDS = 6 * 3600.0
"""So that a host that never falls quiet is reported again."""
MANY_SOURCES = 5
MOST_OPEN = 2000
_SWEEP_SECONDS = 60
_FROM_OUTSIDE = [DIRECTIONS.index("inbound"), DIRECTIONS.index("transit")]

Key = tuple[str, str, str]
"""What the group is by, its category and direction, and the address."""


@dataclass(slots=True)
class Span:
    number: int
    key: Key
    first: float
    last: float
    against: Key | None = None
    """For an outside source, the target group that it counts towards."""


@dataclass
class Grouper:
    open: dict[Key, Span] = field(default_factory=dict)
    opened: int = 0
    closed: list[Span] = field(default_factory=list)
    """Since the caller last emptied it."""

    def __post_init__(self) -> None:
        self._sources = Counter(span.against for span in self.open.values())
        self._swept = 0.0

    def assign(self, flagged: pl.DataFrame) -> NDArray[np.int64]:
        """Each flow's group number. The flows must be in order of time."""
        columns = flagged.select(
            pl.col("time").fill_null(0),
            pl.format("{}/{}", "category", "direction"),
            "src_addr",
            pl.when(pl.col("direction").is_in(_FROM_OUTSIDE)).then("dst_addr").alias("target"),
        )
        numbers = []
        for time, sort, source, target in zip(*(column.to_list() for column in columns), strict=True):
            if abs(time - self._swept) > _SWEEP_SECONDS:
                self._sweep(time)
            span = self._current(("source", sort, source), time) or self._place(time, sort, source, target)
            if time > span.last:
                span.last = time
            numbers.append(span.number)
        return np.array(numbers, np.int64)

    def close(self, span: Span) -> None:
        del self.open[span.key]
        self._sources[span.against] -= 1
        if not self._sources[span.against]:
            del self._sources[span.against]
        self.closed.append(span)

    def _sweep(self, time: float) -> None:
        self._swept = time
        for span in [span for span in self.open.values() if time - span.last > IDLE_SECONDS]:
            self.close(span)

    def _current(self, key: Key, time: float) -> Span | None:
        span = self.open.get(key)
        if span and (time - span.last > IDLE_SECONDS or abs(time - span.first) > LONGEST_SECONDS):
            self.close(span)
            return None
        return span

    def _place(self, time: float, sort: str, source: str | None, target: str | None) -> Span:
        if source is None:
            span = self._open(("flow", sort, ""), time)
            self.close(span)
            return span
        against = None if target is None else ("target", sort, target)
        if against and (shared := self._current(against, time)):
            return shared
        if len(self.open) >= MOST_OPEN:
            overflow = ("overflow", sort, "")
            return self._current(overflow, time) or self._open(overflow, time)
        if against and self._sources[against] >= MANY_SOURCES:
            return self._open(against, time)
        return self._open(("source", sort, source), time, against)

    def _open(self, key: Key, time: float, against: Key | None = None) -> Span:
        span = self.open[key] = Span(self.opened, key, time, time, against)
        self.opened += 1
        self._sources[against] += 1
        return span
