"""Turns batches of flows into a network's inputs, remembering what it needs from batch to batch."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import behaviour, flow, schema_of, table
from tocsin_detector.features.behaviour import Behaviour, Traces
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.host_history import HostHistory
from tocsin_detector.features.keying import Keyer
from tocsin_detector.flows.schema import FLOW, Schema
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec


@dataclass(frozen=True)
class Windows:
    """One window for each flow of a batch, in the batch's order."""

    features: Floats
    """A row for each flow. With memory they are in order of time; else each host's are together and in order,
    recalled ones too."""
    earlier: NDArray[np.int64]
    """For each of those rows, how many before it are in its window."""
    judged: NDArray[np.int64]
    """For each flow of the batch, its row."""
    length: int
    hosts: NDArray[np.uint64]
    """An opaque key of each flow's host, or 0 if the flow is judged alone."""
    directions: NDArray[np.uint8]
    """Places in `flow.DIRECTIONS`."""
    traces: Traces | None = None
    """With memory, one for each row."""

    def __len__(self) -> int:
        return len(self.judged)

    def inputs(self, which: slice | NDArray[np.int64] = slice(None)) -> Floats:
        """(flows, length, features): the judged flow last, and zeros before a host's first."""
        judged, back = self.judged[which, None], np.arange(self.length)[::-1]
        inputs = np.ascontiguousarray(self.features[np.maximum(judged - back, 0)])
        inputs[back > self.earlier[judged]] = 0
        return inputs


def columns_read(schema: Schema) -> tuple[str, ...]:
    if schema.name == FLOW.name:
        return (*flow.COLUMNS, "src_addr", "dst_addr")
    return (*schema.numeric, *schema.categorical)


class Windower:
    """Within a batch flows are taken in order of time. Earlier batches count as earlier."""

    def __init__(self, spec: ModelSpec, home: HomeNetwork | None = None) -> None:
        """Without a `home`, it is inferred from the flows."""
        self.spec = spec
        self.keyer, self.behaviour, self.history = Keyer(home), Behaviour(), HostHistory()

    def feed(self, flows: pl.DataFrame) -> Windows:
        schema = schema_of(self.spec)
        if missing := [column for column in columns_read(schema) if column not in flows.columns]:
            raise DetectorError(f"The model's {schema.name!r} schema needs the column {missing[0]!r}.")
        if schema.name == FLOW.name:
            return self.feed_keyed(self.keyer.keyed(flows))
        rows = np.arange(len(flows))
        none = np.zeros_like(rows)
        return Windows(
            table.encode(schema, flows), none, rows, 1, none.astype(np.uint64), none.astype(np.uint8)
        )

    def feed_keyed(self, flows: pl.DataFrame) -> Windows:
        hosts, directions = flows["host"].to_numpy(), flows["direction"].to_numpy()
        if not self.spec.memory:
            return Windows(*self.history.encode(flows, self.spec.window), self.spec.window, hosts, directions)
        order = np.argsort(behaviour.times_of(flows), kind="stable")
        judged = np.empty_like(order)
        judged[order] = np.arange(len(order))
        features, traces = self.behaviour.encode(flows[order])
        return Windows(features, np.zeros_like(order), judged, 1, hosts, directions, traces)
