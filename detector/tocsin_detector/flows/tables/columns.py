"""Reads a table schema's columns from cells."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from tocsin_detector.flows.errors import FlowError, lacking
from tocsin_detector.flows.parsing.cells import Cells, each_word
from tocsin_detector.flows.parsing.formats import PACKETS
from tocsin_detector.flows.schema import Schema


def table_of(
    cells: Cells,
    schema: Schema,
    label: pl.Series,
    *,
    spellings: Mapping[str, Sequence[str]] | None = None,
    signed: Collection[str] = (),
    optional: Collection[str] = (),
) -> pl.DataFrame:
    """`spellings` are a column's other names. Outside `signed`, a negative number means unset."""
    names = {
        name: (name, *(spellings or {}).get(name, ())) for name in (*schema.numeric, *schema.categorical)
    }
    missing = [name for name in names if name not in optional and not any(map(cells.has, names[name]))]
    if missing:
        raise FlowError(f"{cells.source} {lacking(schema.name, missing)}.")
    table = pl.DataFrame(
        {
            **{
                name: (cells.number if name in signed else cells.amount)(*names[name])
                for name in schema.numeric
            },
            **{name: _spelled(cells.text(*names[name]), words) for name, words in schema.categorical.items()},
            "label": label,
        }
    )
    if all(column.has_nulls() for column in table.drop("label")):
        blank = table.select(pl.all_horizontal(pl.all().exclude("label").is_null())).to_series()
        cells.reject(blank, "the row has no values")
    return table


def with_packets(table: pl.DataFrame, sent: str, received: str) -> pl.DataFrame:
    return table.with_columns((pl.col(sent) + pl.col(received)).alias(PACKETS))


def _spelled(values: pl.Series, vocabulary: Sequence[str]) -> pl.Series:
    """Words as the vocabulary spells them, whatever their case; other words stay as they are."""
    spelling = {word.lower(): word for word in vocabulary} | {word: word for word in vocabulary}
    return each_word(
        values,
        lambda word: spelling.get(word) or spelling.get(word.lower().removesuffix(".0"), word),
        pl.String(),
    )
