"""The most recent labelled flows of a site's logs, in memory that does not grow with them."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from tocsin_detector.flows.batch import Flows, concatenate
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.files import File, Sources, find_files
from tocsin_detector.flows.reading import Notify, iter_files
from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.flows.settings import InputSettings

DAY = 86_400
ORIGIN = "tocsin.origin"
"""A column that a caller may add, to number the log that each row came from."""


def recent_flows(
    sources: Sources,
    settings: InputSettings | None = None,
    *,
    per_class: int = 100_000,
    days: float | None = None,
    context: int = 8,
    presume_benign: bool = False,
    notify: Notify | None = None,
) -> Flows:
    """The newest `per_class` benign flows and as many attacks, oldest first.

    The classes are kept apart so that a flood cannot push out every benign flow. Up to `context` flows of
    either host before each of these come too, without labels and `per_class` in all, so that a model sees the
    same sequences as it will when it detects. Rows without times count as newer the later they are read.
    `days` drops what is that much older than the newest flow, and spares reading files untouched since then.
    `presume_benign` counts each unlabelled flow as benign.
    """
    files = find_files(sources)
    if days is not None:
        files.sort(key=_modified, reverse=True)
    window, read = NewestFlows(per_class, days, context), list[Flows]()

    def may_be_recent(file: File) -> bool:
        # The spare day is for logs whose times are local.
        return _modified(file) >= window.oldest - DAY

    for flows in iter_files(files, settings or InputSettings(), notify, may_be_recent):
        read = [concatenate([*read, replace(flows, table=flows.table.clear())])]
        window.add((flows.presumed_benign() if presume_benign else flows).table)
    return replace(read[0], table=window.table(), tally=replace(read[0].tally, paired=0), packets=None)


class NewestFlows:
    """What `recent_flows` keeps, a batch at a time."""

    def __init__(self, per_class: int, days: float | None, context: int = 8) -> None:
        self._per_class, self._days, self._context = per_class, days, context
        self.restore(pl.DataFrame())

    def restore(self, table: pl.DataFrame) -> None:
        """Starts again from what `table` gave, or from some of its rows."""
        self._tables: list[pl.DataFrame] = []
        self.oldest = -math.inf
        if table.width:
            self.add(table)

    def add(self, table: pl.DataFrame) -> None:
        self._tables.append(table)
        if self._days is not None and _has_hosts(table):
            self.oldest = max(self.oldest, newest_time(table) - self._days * DAY)
        # Trimming seldom keeps the cost of sorting in proportion to what is read.
        if sum(map(len, self._tables)) > 4 * self._per_class:
            self.table()

    def table(self) -> pl.DataFrame:
        if not self._tables:
            return pl.DataFrame()
        table = pl.concat(self._tables)
        if has_hosts := _has_hosts(table):
            table = table.filter((pl.col("time") >= self.oldest).fill_null(True))
        table = table[in_order(table, timed=has_hosts)]
        age = pl.int_range(pl.len()).reverse().over(pl.col("label") == BENIGN)
        table = table.with_columns(label=pl.when(age < self._per_class).then("label"))
        keep = table["label"].is_not_null()
        if has_hosts and not keep.all():
            keep = keep.scatter(_context_rows(table, self._context).tail(self._per_class), True)
        # Filtered strings still point into the text that they were parsed from; copying them lets it go.
        self._tables = [table.filter(keep).with_columns(pl.col(pl.String) + "").rechunk()]
        return self._tables[0]


def in_order(table: pl.DataFrame, *, timed: bool = True) -> pl.Series:
    """The rows, oldest first. Where times do not tell, those of a lower ORIGIN are older, and then those above."""
    keys = [*["time"] * timed, *[ORIGIN] * (ORIGIN in table), pl.int_range(pl.len())]
    return table.select(pl.arg_sort_by(keys)).to_series()


def iter_recent(
    sources: Sources, settings: InputSettings, days: float | None, notify: Notify | None
) -> Iterator[Flows]:
    """Every batch in turn, but for the files that were last written over `days` before the newest."""
    files = find_files(sources)
    oldest = oldest_written((_modified(file) for file in files if file.rereadable), days)
    return iter_files(files, settings, notify, lambda file: _modified(file) >= oldest)


def oldest_written(times: Iterable[float], days: float | None) -> float:
    """Of files that were last written at these times, those before this one hold nothing recent."""
    return -math.inf if days is None else min(max(times, default=0), time.time()) - (days + 1) * DAY


def _has_hosts(table: pl.DataFrame) -> bool:
    return set(FLOW_COLUMNS) <= set(table.columns)


def _modified(file: File) -> float:
    return file.path.stat().st_mtime if file.rereadable else math.inf


def newest_time(table: pl.DataFrame) -> float:
    """The median of the last flows, so that one record from a wrong clock cannot empty the window."""
    newest = table["time"].drop_nulls().top_k(9).median()
    return newest if isinstance(newest, float) else -math.inf


def _context_rows(table: pl.DataFrame, context: int) -> pl.Series:
    """The unlabelled rows that come shortly before a labelled one of the same host."""
    rows = table.with_row_index("row").filter(pl.col("time").is_not_null())
    sides = [rows.select("row", "label", host=pl.col(f"{side}_addr").hash()) for side in ("src", "dst")]
    by_host = pl.concat(sides).sort("host", "row")
    position = pl.int_range(pl.len())
    labelled = pl.when(pl.col("label").is_not_null())
    near = (labelled.then(position).backward_fill() - position <= context) & (
        labelled.then("host").backward_fill() == pl.col("host")
    )
    return by_host.filter(near, pl.col("label").is_null())["row"].unique().sort()
