"""Decides which flagged flows belong to one alert. It sees keys and times only.

In order:
1. A flow joins the open group of its source or, if it is of a channel from inside, of its pair.
2. Once MANY outside sources have a group against one target, further ones share the target's. Once a host has
   MANY channels open, further ones share the host's.
3. Otherwise it opens a group. With MOST_OPEN groups of outside sources, further ones share one overflow group.
   An inside host always gets its own: with MOST_OPEN_INSIDE of those, the longest unused end early.
Flows of different directions never share a group. Nor do different categories, except those between which
evidence may yet decide: the kinds of channel, and from outside a scan and a flood.

A flow's time may be wrong, so no single flow ends a group. One that is too far from its group's time opens
another beside it, and a group ends only once the whole log has left its time behind.
"""

import time as clock
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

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
MOST_OPEN_INSIDE = 50_000
PRESENT_FLOWS = 1000
"""The log is at the time of any of this many last flows."""
PROBING = (SCAN, FLOOD, SUSPICIOUS)
_MOST_OF_A_KEY = 4
_SWEEP_SECONDS = 300
_FROM_OUTSIDE = [DIRECTIONS.index("inbound"), DIRECTIONS.index("transit")]
_last_use = attrgetter("used")

Key = str
"""What the group is by, its category and direction, and the address, with tabs between."""


@dataclass(slots=True, eq=False)
class Span:
    number: int
    key: Key
    last: float
    against: Key | None = None
    """The shared group that it counts towards."""
    idle: float = IDLE_SECONDS
    used: int = 0
    """How many flows had been grouped when it last took one."""

    @property
    def grouped_by(self) -> str:
        return self.key.partition("\t")[0]

    def takes(self, time: float) -> bool:
        # A long flow is logged after later ones, but one from days before is of another log.
        return -INSIDE_IDLE_SECONDS <= time - self.last <= self.idle


def idle_seconds() -> pl.Expr:
    return pl.when(pl.col("direction").is_in(_FROM_OUTSIDE)).then(IDLE_SECONDS).otherwise(INSIDE_IDLE_SECONDS)


class Grouper:
    def __init__(self, spans: Iterable[Span] = (), opened: int = 0) -> None:
        self.opened = opened
        self.begun: list[Span] = []
        self.closed: list[Span] = []
        """Both since the caller last emptied them."""
        self._by_key: dict[Key, list[Span]] = {}
        self._against: dict[Key, list[Span]] = {}
        self._outside: dict[int, Span] = {}
        self._inside: dict[int, Span] = {}
        for span in (spans := list(spans)):
            self._enter(span)
        self._present = np.array([span.last for span in sorted(spans, key=_last_use)], np.float64)
        self._flows = max(map(_last_use, spans), default=0)
        self._swept = self._swept_inside = 0.0
        self._spared = 0

    def note(self, times: NDArray[np.float64]) -> None:
        """Takes the times of a batch's flows, flagged or not, in the log's own order."""
        self._present = np.concatenate([self._present, times[times <= clock.time()]])[-PRESENT_FLOWS:]

    def assign(self, flagged: pl.DataFrame) -> NDArray[np.int64]:
        """Each flow's group number. The flows must be in order of time."""
        outside, source, target = (
            pl.col("direction").is_in(_FROM_OUTSIDE),
            pl.col("src_addr"),
            pl.col("dst_addr"),
        )
        channel = pl.col("category").is_in(CHANNELS) & ~outside & target.is_not_null()
        sort = pl.format(
            "\t{}/{}\t",
            pl.when(channel)
            .then(pl.lit("channel"))
            .when(outside & pl.col("category").is_in(PROBING))
            .then(pl.lit("probing"))
            .otherwise("category"),
            "direction",
        )
        of_source = pl.concat_str(pl.lit("source"), "sort", source)
        columns = flagged.with_columns(sort=sort).select(
            pl.col("time").fill_null(0),
            own=pl.when(channel)
            .then(pl.concat_str(pl.lit("pair"), "sort", source, pl.lit(" "), target))
            .otherwise(of_source),
            shared=pl.when(channel)
            .then(of_source)
            .when(outside)
            .then(pl.concat_str(pl.lit("target"), "sort", target)),
            outside=outside,
        )
        numbers, by_key = [], self._by_key
        for time, own, shared, is_outside in zip(*(column.to_list() for column in columns), strict=True):
            if abs(time - self._swept) > _SWEEP_SECONDS:
                self._sweep(time)
            span = (own in by_key and self._current(own, time)) or self._place(time, own, shared, is_outside)
            if time > span.last:
                span.last = time
            span.used = self._flows = self._flows + 1
            numbers.append(span.number)
        return np.array(numbers, np.int64)

    def close(self, span: Span) -> None:
        del self._side(span.idle)[span.number]
        for index, key in ((self._by_key, span.key), (self._against, span.against)):
            if key:
                index[key].remove(span)
                if not index[key]:
                    del index[key]
        self.closed.append(span)

    def _side(self, idle: float) -> dict[int, Span]:
        return self._inside if idle == INSIDE_IDLE_SECONDS else self._outside

    def _sweep(self, time: float) -> None:
        self._swept, time = time, min(time, clock.time())
        self._spared = min(self._close_past(self._outside.values(), time, IDLE_SECONDS), MOST_OPEN)
        # These are many more, and end far more slowly.
        if abs(time - self._swept_inside) > INSIDE_IDLE_SECONDS / 25:
            self._swept_inside = time
            self._close_past(self._inside.values(), time, INSIDE_IDLE_SECONDS)

    def _close_past(self, spans: Iterable[Span], time: float, idle: float) -> int:
        """Ends the groups that are over by `time`, unless the log is still near theirs. Gives the count of those."""
        if not (over := [span for span in spans if time - span.last > idle]):
            return 0
        present, lasts = np.sort(self._present), np.array([span.last for span in over])
        near = present.searchsorted(lasts - idle) < present.searchsorted(lasts + idle, side="right")
        for place in np.flatnonzero(~near):
            self.close(over[place])
        return int(near.sum())

    def _current(self, key: Key, time: float) -> Span | None:
        for span in self._by_key.get(key, ()):
            if span.takes(time):
                return span
        return None

    def _place(self, time: float, key: Key | None, against: Key | None, outside: bool) -> Span:
        idle = IDLE_SECONDS if outside else INSIDE_IDLE_SECONDS
        if key is None:
            self.closed.append(span := self._begin("flow", time, idle, None))
            return span
        if against and (crowd := self._current(against, time)):
            return crowd
        if outside and len(self._outside) - self._spared >= MOST_OPEN:
            overflow = "overflow\t" + key.split("\t")[1]
            return self._current(overflow, time) or self._open(overflow, time, idle)
        if against and sum(span.takes(time) for span in self._against.get(against, ())) >= MANY:
            return self._open(against, time, idle)
        return self._open(key, time, idle, against)

    def _open(self, key: Key, time: float, idle: float, against: Key | None = None) -> Span:
        if len(others := self._by_key.get(key, ())) >= _MOST_OF_A_KEY:
            self.close(min(others, key=_last_use))
        if idle == INSIDE_IDLE_SECONDS and len(self._inside) >= MOST_OPEN_INSIDE:
            for span in sorted(self._inside.values(), key=_last_use)[: MOST_OPEN_INSIDE // 50 + 1]:
                self.close(span)
        self._enter(span := self._begin(key, time, idle, against))
        return span

    def _begin(self, key: Key, time: float, idle: float, against: Key | None) -> Span:
        self.begun.append(span := Span(self.opened, key, time, against, idle))
        self.opened += 1
        return span

    def _enter(self, span: Span) -> None:
        self._side(span.idle)[span.number] = span
        self._by_key.setdefault(span.key, []).append(span)
        if span.against:
            self._against.setdefault(span.against, []).append(span)
