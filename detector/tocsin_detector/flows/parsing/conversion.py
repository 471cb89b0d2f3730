"""From cells to a batch of flows: the steps that all formats share."""

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import PACKETS, InputFormat
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.settings import InputSettings


def convert(cells: Cells, source: InputFormat, settings: InputSettings) -> Flows:
    table = source.convert(cells)
    schema = source.schema
    column = settings.labels.column
    if isinstance(column, str):
        if not cells.has(column):
            raise FlowError(f"{cells.source} has no column '{column}' to take labels from.")
        table = table.with_columns(label=source.read_labels(cells.text(column)))
    elif not column:
        table = table.with_columns(label=cells.nothing())
    if len(schema.classes) > 2:
        cells.reject(~table["label"].is_in(schema.classes), f"the label is in no class of {schema.name}")
    if not cells.kept.all():
        table = table.filter(cells.kept)
    counts = table.get_column("packets" if schema == FLOW else PACKETS, default=None)
    packets = None if counts is None or not counts.count() else int(counts.cast(pl.Float64).sum())
    return Flows(source.name, schema, table.drop(PACKETS, strict=False), cells.tally, packets, cells.source)
