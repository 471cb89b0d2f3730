"""Parsed flows, put aside until it is known how many there are and where in time to split them."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Self

import numpy as np
import polars as pl

from tocsin_detector.flows import Flows, iter_flows
from tocsin_detector.flows.batch import require_one_schema
from tocsin_detector.flows.schema import BENIGN, FLOW

_IN_MEMORY_BYTES = 32 << 20
_SURVEYED = 1024
"""Of a batch's flows of one class, about this many at most are in the survey."""


@dataclass(eq=False)
class Spooled:
    """One file or directory."""

    path: Path
    empty: Flows
    """A batch like its own, with no rows."""
    store: IO[bytes]
    flows: int = 0
    labelled: int = 0
    _batches: list[tuple[float, int, int]] = field(default_factory=list)
    """The middle time, the offset and the size of each."""
    _surveys: list[pl.DataFrame] = field(default_factory=list)

    def add(self, flows: Flows) -> None:
        require_one_schema(self.empty.definition, flows.definition, flows.source)
        table, content = flows.table, io.BytesIO()
        if flows.definition == FLOW:
            # No model reads these, and they take most of the room.
            table = table.drop("flow_id", "service")
        table.write_ipc(content, compression="lz4")
        times = self.times(table)
        middle = float(np.median(times.drop_nulls().to_numpy())) if times.count() else 0
        self._batches.append((middle, self.store.seek(0, io.SEEK_END), self.store.write(content.getvalue())))
        survey = pl.DataFrame({"time": times, "attack": table["label"] != BENIGN})
        survey = survey.with_columns(flows=pl.len().over("attack").cast(pl.Int64) // _SURVEYED + 1)
        lots = pl.Series(np.random.default_rng(self.flows).random(len(table)))
        self._surveys.append(survey.filter(lots * pl.col("flows") < 1))
        self.flows, self.labelled = self.flows + len(table), self.labelled + table["label"].count()

    def times(self, table: pl.DataFrame) -> pl.Series:
        """Of one of its batches. A table's rows have none."""
        if self.empty.definition == FLOW:
            return table["time"]
        return pl.repeat(None, len(table), dtype=pl.Float64, eager=True)

    def survey(self) -> pl.DataFrame:
        """Flows drawn at random: the `time` of each, whether it is an `attack`, and how many `flows` it stands for."""
        return pl.concat(self._surveys)

    def whole(self) -> Flows:
        return replace(self.empty, table=pl.concat(self._table(*place) for _, *place in self._batches))

    def oldest_first(self) -> Iterator[pl.DataFrame]:
        return (self._table(*place) for _, *place in sorted(self._batches))

    def _table(self, offset: int, size: int) -> pl.DataFrame:
        self.store.seek(offset)
        return pl.read_ipc(self.store.read(size))


class Spool:
    """What does not fit in memory goes to a temporary file that has no name, and that only its owner can read."""

    def __enter__(self) -> Self:
        self._store = SpooledTemporaryFile(_IN_MEMORY_BYTES, prefix="tocsin-")
        return self

    def __exit__(self, *_: object) -> None:
        self._store.close()

    def add(self, path: Path) -> Spooled:
        source = None
        for flows in iter_flows(path):
            source = source or Spooled(path, replace(flows, table=flows.table.clear()), self._store)
            source.add(flows)
        assert source is not None
        return source
