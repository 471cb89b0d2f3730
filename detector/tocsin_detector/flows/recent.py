"""The most recent labelled flows of a site's logs, in memory that does not grow with them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from tocsin_detector.flows.batch import Flows, concatenate
from tocsin_detector.flows.files import File, Sources, find_files
from tocsin_detector.flows.reading import Notify, iter_files
from tocsin_detector.flows.schema import BENIGN, FLOW
from tocsin_detector.flows.settings import InputSettings

DAY = 86_400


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
    oldest = -math.inf
    if days is not None:
        files.sort(key=_modified, reverse=True)
    window = None

    def may_be_recent(file: File) -> bool:
        # The spare day is for logs whose times are local.
        return _modified(file) >= oldest - DAY

    for flows in iter_files(files, settings or InputSettings(), notify, may_be_recent):
        flows = flows.presumed_benign() if presume_benign else flows
        window = concatenate([window, flows]) if window else flows
        if days is not None and flows.definition == FLOW:
            oldest = max(oldest, newest_time(flows.table) - days * DAY)
        # Trimming seldom keeps the cost of sorting in proportion to what is read.
        if window.table.height > 4 * per_class:
            window = _trimmed(window, per_class, oldest, context)
    assert window is not None
    return _trimmed(window, per_class, oldest, context)


def iter_recent(
    sources: Sources, settings: InputSettings, days: float | None, notify: Notify | None
) -> Iterator[Flows]:
    """Every batch in turn, but for the files that were last written over `days` before the newest."""
    files = find_files(sources)
    newest = max((_modified(file) for file in files if file.rereadable), default=0)
    oldest = -math.inf if days is None else newest - (days + 1) * DAY
    return iter_files(files, settings, notify, lambda file: _modified(file) >= oldest)


def _modified(file: File) -> float:
    return file.path.stat().st_mtime if file.rereadable else math.inf


def newest_time(table: pl.DataFrame) -> float:
    """The median of the last flows, so that one record from a wrong clock cannot empty the window."""
    newest = table["time"].drop_nulls().top_k(9).median()
    return newest if isinstance(newest, float) else -math.inf


def _trimmed(flows: Flows, per_class: int, oldest: float, context: int) -> Flows:
    table = flows.table
    has_hosts = flows.definition == FLOW
    if has_hosts:
        table = table.filter((pl.col("time") >= oldest).fill_null(True)).sort("time", maintain_order=True)
    age = pl.int_range(pl.len()).reverse().over(pl.col("label") == BENIGN)
    table = table.with_columns(label=pl.when(age < per_class).then("label"))
    keep = table["label"].is_not_null()
    if has_hosts and not keep.all():
        keep = keep.scatter(_context_rows(table, context).tail(per_class), True)
    table = table.filter(keep)
    # Filtered strings still point into the text that they were parsed from; copying them lets it go.
    table = table.with_columns(pl.col(pl.String) + "").rechunk()
    return replace(flows, table=table, tally=replace(flows.tally, paired=0), packets=None)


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
