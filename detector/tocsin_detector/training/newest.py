"""The newest samples of each class for a model with memory, in memory that does not grow with the logs."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.behaviour import TRACE, Traces
from tocsin_detector.features.windows import Windower, Windows
from tocsin_detector.flows.recent import DAY, ORIGIN, in_order, newest_time
from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.kinds import is_download
from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import LONGEST_FAMILY, Samples
from tocsin_detector.training.shares import BACKGROUND, DRILL, PRESUMED

_CLASS = pl.when(pl.col("label").is_in([BENIGN, PRESUMED])).then("label").otherwise(pl.lit(""))


def encode(windower: Windower, flows: pl.DataFrame) -> tuple[pl.DataFrame, Windows]:
    """The keyed flows with their labels, in order of time, and their windows."""
    keyed = windower.keyer.keyed(flows).with_columns(label=flows["label"]).sort("time", maintain_order=True)
    return keyed, windower.feed_keyed(keyed)


def keyed_samples(keyed: pl.DataFrame, inputs: Floats, traces: Traces) -> Samples:
    labels = keyed["label"]
    targets = ~labels.is_in([BENIGN, PRESUMED, BACKGROUND, DRILL + BENIGN]).to_numpy()
    families = labels.str.slice(0, LONGEST_FAMILY).to_numpy().astype(np.str_)
    variants = np.zeros(len(keyed), np.uint8)
    return Samples(inputs, targets.astype(np.int64), families, keyed["host"].to_numpy(), variants, traces)


class NewestSamples:
    """Benign flows, unlabelled ones and attacks are kept apart, so that none can push out another."""

    def __init__(self, per_class: int, days: float | None = None) -> None:
        self._per_class, self._days = per_class, days
        self.restore(pl.DataFrame())

    def restore(self, table: pl.DataFrame) -> None:
        """Starts again from what `table` gave, or from some of its rows."""
        self._tables, self._untrimmed = [table] if table.width else [], 0
        self._floors: dict[str, float] = {}
        """For each class that is full, the time of its oldest flow."""

    def add(self, keyed: pl.DataFrame, windows: Windows, wanted: NDArray[np.bool_] | bool = True) -> None:
        """Takes what `encode` gave."""
        assert windows.traces is not None
        keyed = keyed.with_columns(pl.col("label").fill_null(PRESUMED))
        downloads = [label for label in keyed["label"].unique() if is_download(label)]
        floor = _CLASS.replace_strict(self._floors, default=-math.inf, return_dtype=pl.Float64)
        useful = ~pl.col("label").is_in(downloads) & (pl.col("time") >= floor).fill_null(True)
        if not len(rows := np.flatnonzero(keyed.select(useful).to_series().to_numpy() & wanted)):
            return
        traces = windows.traces[windows.judged[rows]].view(np.uint64).reshape(len(rows), -1)
        self._tables.append(
            # A label may still point into the text that it was parsed from; copying it lets that go.
            keyed[rows].with_columns(
                pl.col("label") + "", inputs=pl.Series(windows.inputs(rows)[:, 0]), traces=pl.Series(traces)
            )
        )
        self._untrimmed += len(rows)
        if self._untrimmed > self._per_class:
            self.table()

    def table(self) -> pl.DataFrame:
        """The keyed flows with their `inputs` and `traces`, oldest first. It holds no address."""
        if not self._tables:
            return pl.DataFrame()
        table = pl.concat(self._tables)
        order = table.select("time", kind=_CLASS).with_row_index("row")[in_order(table)]
        oldest = newest_time(order) - self._days * DAY if self._days else -math.inf
        newest = pl.int_range(pl.len()).reverse().over("kind") < self._per_class
        order = order.filter(newest, (pl.col("time") >= oldest).fill_null(True))
        classes = order.group_by("kind").agg(pl.col("time").first(), pl.len()).drop_nulls()
        self._floors = dict(classes.filter(len=self._per_class).drop("len").iter_rows())
        self._tables, self._untrimmed = [table[order["row"]]], 0
        return self._tables[0]

    def samples(self) -> tuple[Samples, pl.DataFrame]:
        """The samples in order of time, and their keyed flows row for row."""
        if (table := self.table()).is_empty():
            raise DetectorError("The logs hold no flows to train on; `tocsin flows` says what they do hold.")
        return samples_in(table)


def samples_in(table: pl.DataFrame) -> tuple[Samples, pl.DataFrame]:
    """Of some rows of `NewestSamples.table`."""
    keyed = table.drop("inputs", "traces", ORIGIN, strict=False)
    traces = table["traces"].to_numpy().view(TRACE)[:, 0]
    return keyed_samples(keyed, table["inputs"].to_numpy()[:, None], traces), keyed
