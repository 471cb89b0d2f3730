"""Each host's last flows, for the models that read a window of them."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features import flow
from tocsin_detector.features.keying import NO_HOST
from tocsin_detector.model.weights import Floats

MOST_REMEMBERED = 500_000
"""Flows of history over all hosts. Past it the hosts that have been quiet longest are forgotten."""


class HostHistory:
    def __init__(self) -> None:
        self.table: pl.DataFrame | None = None

    def encode(self, batch: pl.DataFrame, window: int) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
        """The `features`, `earlier` and `judged` of these keyed flows' windows."""
        batch = batch.drop("source", "target")
        history = batch.clear() if self.table is None else self.table
        active = history["host"].is_in(batch["host"].unique().implode())
        recalled = history.filter(active)
        by_time = np.argsort(batch["time"].to_numpy(), kind="stable")
        arrival = np.concatenate([np.arange(len(recalled)), by_time + len(recalled)])
        joined = pl.concat([recalled, batch], rechunk=True)
        order = arrival[np.argsort(joined["host"].to_numpy()[arrival], kind="stable")]
        joined = joined[order]

        hosts, places = joined["host"].to_numpy(), np.arange(len(joined))
        first = hosts == NO_HOST
        first[:1] = True
        first[1:] |= hosts[1:] != hosts[:-1]
        starts, run = np.flatnonzero(first), np.cumsum(first) - 1
        earlier = places - starts[run]
        later = np.append(starts[1:], len(joined))[run] - 1 - places

        worth_keeping = (later < flow.RECENT + window - 1) & (hosts != NO_HOST)
        self.table = pl.concat([history.filter(~active), joined.filter(worth_keeping)], rechunk=True)
        self.table = self.table.tail(MOST_REMEMBERED)

        # Most recalled flows only give context. Those just before a new one are in its window too.
        wanted = order >= len(recalled)
        for _ in range(window - 1):
            wanted[:-1] |= wanted[1:] & ~first[1:]
        place_of = np.empty_like(order)
        place_of[order] = np.cumsum(wanted) - 1
        return flow.encode(joined, earlier, wanted), earlier[wanted], place_of[len(recalled) :]
