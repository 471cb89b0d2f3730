"""Turns batches of flows into windows, remembering each host's last flows from batch to batch."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import flow, schema_of, table
from tocsin_detector.features.home_network import (
    EVIDENCE_PAIRS,
    MULTICAST,
    PRIVATE,
    AddressColumns,
    HomeNetwork,
    widen,
)
from tocsin_detector.flows.schema import FLOW, Schema
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec

MOST_REMEMBERED = 500_000
"""Flows of history over all hosts. Past it the hosts that have been quiet longest are forgotten."""

_NO_HOST = 0


@dataclass(frozen=True)
class Windows:
    """One window for each flow of a batch, in the batch's order."""

    features: Floats
    """A row for each flow, recalled ones too, with each host's together and in order."""
    earlier: NDArray[np.int64]
    """For each of those rows, how many before it are of the same host."""
    judged: NDArray[np.int64]
    """For each flow of the batch, its row."""
    length: int
    hosts: NDArray[np.uint64]
    """An opaque key of each flow's host, or 0 if the flow is judged alone."""
    directions: NDArray[np.uint8]
    """Places in `flow.DIRECTIONS`."""

    def __len__(self) -> int:
        return len(self.judged)

    def inputs(self, which: slice | NDArray[np.int64] = slice(None)) -> Floats:
        """(flows, length, features): the judged flow last, and zeros before a host's first."""
        judged, back = self.judged[which, None], np.arange(self.length)[::-1]
        inputs = np.ascontiguousarray(self.features[np.maximum(judged - back, 0)])
        inputs[back > self.earlier[judged]] = 0
        return inputs

    def only(self, flows: NDArray[np.int64]) -> "Windows":
        """The windows of these flows, without the rows that none of them reads."""
        judged, needed = self.judged[flows], np.zeros(len(self.features), np.bool_)
        for back in range(self.length):
            needed[judged[self.earlier[judged] >= back] - back] = True
        return Windows(
            self.features[needed],
            self.earlier[needed],
            (np.cumsum(needed) - 1)[judged],
            self.length,
            self.hosts[flows],
            self.directions[flows],
        )


def columns_read(schema: Schema) -> tuple[str, ...]:
    if schema.name == FLOW.name:
        return (*flow.COLUMNS, "src_addr", "dst_addr")
    return (*schema.numeric, *schema.categorical)


def _placed(flows: pl.DataFrame) -> pl.Series:
    return flows["src_addr"].is_not_null() & flows["dst_addr"].is_not_null() & flows["time"].is_not_null()


class Windower:
    """Within a batch flows are taken in order of time. Earlier batches count as earlier."""

    def __init__(self, spec: ModelSpec, home: HomeNetwork | None = None) -> None:
        """Without a `home`, it starts as the private ranges and grows as the flows suggest."""
        self.spec = spec
        self.home = home or PRIVATE
        self.history: pl.DataFrame | None = None
        self.inferring = home is None
        self.unexplained = pl.DataFrame(schema={"src_addr": pl.String, "dst_addr": pl.String})

    def restore(self, inferred: HomeNetwork, history: pl.DataFrame | None) -> None:
        """Goes on from an earlier windower's `home` and `history`."""
        self.history = history
        if self.inferring:
            self.home = inferred

    @property
    def _depth(self) -> int:
        return flow.RECENT + self.spec.window - 1

    def memorable(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Those of a batch's flows that any windower with this `home` needs to end up as the whole would leave it.

        They are each host's last, and the first between each pair that may tell of the home network. A source
        that is not known to be at home may become so, which is why its flows count apart for each target.
        """
        src, dst = flows["src_addr"], flows["dst_addr"]
        at_home = AddressColumns(src).within(src, self.home)
        chains = flows.select(
            "time", chain=pl.struct("src_addr", target=dst.set(at_home, None), placed=_placed(flows)).hash()
        ).with_row_index("row")
        last = chains.sort("time", maintain_order=True).group_by("chain").tail(self._depth)["row"]
        kept = chains.select(pl.col("chain").is_first_distinct() | pl.col("row").is_in(last.implode()))
        return flows.select(columns_read(FLOW)).filter(kept.to_series())

    def feed(self, flows: pl.DataFrame) -> Windows:
        schema = schema_of(self.spec)
        if missing := [column for column in columns_read(schema) if column not in flows.columns]:
            raise DetectorError(f"The model's {schema.name!r} schema needs the column {missing[0]!r}.")
        if schema.name == FLOW.name:
            return self._windows(self._keyed(flows))
        rows = np.arange(len(flows))
        none = np.zeros_like(rows)
        return Windows(
            table.encode(schema, flows), none, rows, 1, none.astype(np.uint64), none.astype(np.uint8)
        )

    def _keyed(self, flows: pl.DataFrame) -> pl.DataFrame:
        src, dst = flows["src_addr"], flows["dst_addr"]
        addresses = AddressColumns(src, dst)
        multicast = addresses.within(dst, MULTICAST)
        from_home, to_home = (addresses.within(end, self.home) for end in (src, dst))
        if self.inferring and self._infer(flows, ~(from_home | to_home | multicast)):
            from_home, to_home = (addresses.within(end, self.home) for end in (src, dst))

        direction = (
            pl.when(multicast).then(4).otherwise(from_home.cast(pl.UInt8) + 2 * to_home.cast(pl.UInt8))
        )
        inbound = to_home & ~from_home
        src, dst = src.hash(), dst.hash()
        return flows.select(
            *flow.COLUMNS,
            direction=direction.cast(pl.UInt8),
            host=pl.when(_placed(flows)).then(dst.zip_with(inbound, src)).otherwise(_NO_HOST).cast(pl.UInt64),
            peer=src.zip_with(inbound, dst),
        )

    def _infer(self, flows: pl.DataFrame, unexplained: pl.Series) -> bool:
        pairs = flows.select("src_addr", "dst_addr").filter(unexplained).drop_nulls()
        if pairs.is_empty():
            return False
        pairs = pl.concat([self.unexplained, pairs]).unique(maintain_order=True)
        pairs = pairs.gather_every(-(-len(pairs) // EVIDENCE_PAIRS))
        before, self.home = self.home, widen(self.home, pairs.iter_rows())
        self.unexplained = pairs if self.home == before else pairs.clear()
        return self.home != before

    def _windows(self, batch: pl.DataFrame) -> Windows:
        history = batch.clear() if self.history is None else self.history
        active = history["host"].is_in(batch["host"].unique().implode())
        recalled = history.filter(active)
        by_time = np.argsort(batch["time"].to_numpy(), kind="stable")
        arrival = np.concatenate([np.arange(len(recalled)), by_time + len(recalled)])
        joined = pl.concat([recalled, batch], rechunk=True)
        order = arrival[np.argsort(joined["host"].to_numpy()[arrival], kind="stable")]
        joined = joined[order]

        hosts, places = joined["host"].to_numpy(), np.arange(len(joined))
        first = hosts == _NO_HOST
        first[:1] = True
        first[1:] |= hosts[1:] != hosts[:-1]
        starts, run = np.flatnonzero(first), np.cumsum(first) - 1
        earlier = places - starts[run]
        later = np.append(starts[1:], len(joined))[run] - 1 - places

        worth_keeping = (later < self._depth) & (hosts != _NO_HOST)
        self.history = pl.concat([history.filter(~active), joined.filter(worth_keeping)], rechunk=True)
        self.history = self.history.tail(MOST_REMEMBERED)

        # Most recalled flows only give context. Those just before a new one are in its window too.
        wanted = order >= len(recalled)
        for _ in range(self.spec.window - 1):
            wanted[:-1] |= wanted[1:] & ~first[1:]
        place_of = np.empty_like(order)
        place_of[order] = np.cumsum(wanted) - 1
        return Windows(
            features=flow.encode(joined, earlier, wanted),
            earlier=earlier[wanted],
            judged=place_of[len(recalled) :],
            length=self.spec.window,
            hosts=batch["host"].to_numpy(),
            directions=batch["direction"].to_numpy(),
        )
