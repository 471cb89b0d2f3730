"""Any other table, read through a user's column mapping."""

from functools import partial

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat, Joining
from tocsin_detector.flows.schema import ATTACK, BENIGN, FLOW
from tocsin_detector.flows.sensors.neutral import flags_from_letters, flow_table, protocol_numbers
from tocsin_detector.flows.settings import ColumnMapping
from tocsin_detector.flows.tables.columns import table_of

_ENDS = {"time", "src_addr", "dst_addr", "src_port", "dst_port"}
_BOTH_WAYS = {"dst_packets", "dst_bytes", "dst_flags", "packets", "bytes"}


def mapped_format(mapping: ColumnMapping) -> InputFormat:
    columns = [*mapping.flow.values(), *mapping.numeric, *mapping.categorical]
    if mapping.label:
        columns.append(mapping.label)
    # A table that counts only the source may have each reply in a row of its own.
    one_way = mapping.flow.keys() >= _ENDS and not _BOTH_WAYS & mapping.flow.keys()
    joining = Joining() if one_way and {"src_packets", "src_bytes"} & mapping.flow.keys() else None
    return InputFormat(
        mapping.name, mapping.definition(), columns, partial(_convert, mapping), joining=joining
    )


def _convert(mapping: ColumnMapping, cells: Cells) -> pl.DataFrame:
    words = cells.text(mapping.label) if mapping.label else cells.nothing()
    label = families(words)
    if mapping.benign:
        is_benign = words.str.to_lowercase().is_in([word.lower() for word in mapping.benign])
        label = label.replace(BENIGN, ATTACK).set(is_benign.fill_null(False), BENIGN)
    schema = mapping.definition()
    if schema != FLOW:
        return table_of(cells, schema, label, signed=schema.numeric)
    ends = [
        cells.text(column) for name, column in mapping.flow.items() if name.endswith(("addr", "protocol"))
    ]
    if len(ends) > 1:
        cells.set_aside(
            pl.select(pl.all_horizontal(end.is_null() for end in ends)).to_series(), "records without traffic"
        )
    columns: dict[str, pl.Series] = {}
    for name, column in mapping.flow.items():
        if name.endswith("_flags"):
            columns |= flags_from_letters(name.removesuffix("_flags"), cells.text(column).fill_null(""))
        else:
            columns[name] = _flow_column(cells, name, column)
    return flow_table(**columns, label=label)


def _flow_column(cells: Cells, name: str, column: str) -> pl.Series:
    match name.rpartition("_")[2]:
        case "time":
            return cells.required(cells.time(column))
        case "addr":
            return cells.required(cells.address(column))
        case "protocol":
            return protocol_numbers(cells.text(column))
        case "port" | "type" | "code":
            return cells.port(column)
        case "packets" | "bytes":
            return cells.count(column)
        case "duration":
            return cells.duration(column)
        case _:
            return cells.text(column)
