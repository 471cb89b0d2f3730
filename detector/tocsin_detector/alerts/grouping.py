"""Decides which flagged flows belong to one alert. It sees keys and times only.

In order:
1. A flow joins the open group of its source or, if it is of a channel from inside, of its pair.
2. Once MANY outside sources have a group against one target, further ones share the target's. Once a host has
   MANY channels open, further ones share the host's.
3. Otherwise it opens a group or, with MOST_OPEN groups open, joins one overflow group.
Flows of different directions never share a group. Nor do different categories, except those between which
evidence may yet decide: the kinds of channel, and from outside a scan and a flood.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features.flow import DIRECTIONS
from tocsin_detector.kinds import CHANNELS, FLOOD, SCAN, SUSPICIOUS

IDLE_SECONDS = 900.0
"""The silence that ends the group of an outside source."""
INSIDE_IDLE_SECONDS = 25 * 3600.0
"""An infected host may call only once a day, or be switched off for the night."""
MANY = 5
MOST_OPEN = 2000
_SWEEP_SECONDS = 300
_FROM_OUTSIDE = [DIRECTIONS.index("inbound"), DIRECTIONS.index("transit")]
_PROBING = [SCAN, FLOOD, SUSPICIOUS]

Key = tuple[str, str, str]
"""What the group is by, its category and direction, and the address."""


@dataclass(slots=True)
class Span:
    number: int
    key: Key
    first: float
    last: float
    against: Key | None = None
    """The shared group that it counts towards."""
    idle: float = IDLE_SECONDS


def idle_seconds() -> pl.Expr:
    return pl.when(pl.col("direction").is_in(_FROM_OUTSIDE)).then(IDLE_SECONDS).otherwise(INSIDE_IDLE_SECONDS)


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
        outside, source, target = (
            pl.col("direction").is_in(_FROM_OUTSIDE),
            pl.col("src_addr"),
            pl.col("dst_addr"),
        )
        channel = pl.col("category").is_in(CHANNELS) & ~outside & target.is_not_null()
        columns = flagged.select(
            pl.col("time").fill_null(0),
            sort=pl.format(
                "{}/{}",
                pl.when(channel)
                .then(pl.lit("channel"))
                .when(outside & pl.col("category").is_in(_PROBING))
                .then(pl.lit("probing"))
                .otherwise("category"),
                "direction",
            ),
            by=pl.when(channel).then(pl.lit("pair")).otherwise(pl.lit("source")),
            own=pl.when(channel).then(source + " " + target).otherwise(source),
            shared=pl.when(channel).then(source).when(outside).then(target),
            idle=idle_seconds(),
        )
        numbers = []
        for time, sort, by, own, shared, idle in zip(*(column.to_list() for column in columns), strict=True):
            if abs(time - self._swept) > _SWEEP_SECONDS:
                self._sweep(time)
            span = self._current((by, sort, own), time) or self._place(time, (by, sort, own), shared, idle)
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
        for span in [span for span in self.open.values() if time - span.last > span.idle]:
            self.close(span)

    def _current(self, key: Key, time: float) -> Span | None:
        span = self.open.get(key)
        # A long flow is logged after later ones, but one from days before is of another log.
        if span and not -INSIDE_IDLE_SECONDS <= time - span.last <= span.idle:
            self.close(span)
            return None
        return span

    def _place(self, time: float, key: Key, shared: str | None, idle: float) -> Span:
        by, sort, own = key
        if own is None:
            span = self._open(("flow", sort, ""), time, idle)
            self.close(span)
            return span
        against = None if shared is None else ("source" if by == "pair" else "target", sort, shared)
        if against and (crowd := self._current(against, time)):
            return crowd
        if len(self.open) >= MOST_OPEN:
            overflow = ("overflow", sort, "")
            return self._current(overflow, time) or self._open(overflow, time, idle)
        if against and self._sources[against] >= MANY:
            return self._open(against, time, idle)
        return self._open(key, time, idle, against)

    def _open(self, key: Key, time: float, idle: float, against: Key | None = None) -> Span:
        span = self.open[key] = Span(self.opened, key, time, time, against, idle)
        self.opened += 1
        self._sources[against] += 1
        return span
