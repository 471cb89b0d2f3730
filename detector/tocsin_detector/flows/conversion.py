"""From cells to a batch of flows: the steps that all formats share."""

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.cells import Cells
from tocsin_detector.flows.formats import Format
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.settings import InputSettings


def convert(cells: Cells, source: Format, settings: InputSettings, name: str) -> Flows:
    table = source.convert(cells)
    schema = source.schema
    if len(schema.classes) > 2:
        cells.reject(~table["label"].is_in(schema.classes), f"the label is in no class of {schema.name}")
    if not cells.kept.all():
        table = table.filter(cells.kept)
    packets = None
    if "packets" in table.columns and (schema == FLOW or source.counts_packets):
        packets = int(table["packets"].cast(pl.Int128).sum())
    if schema != FLOW:
        table = table.select(*schema.numeric, *schema.categorical, "label")
    return Flows(source.name, schema, table, cells.tally, packets)
