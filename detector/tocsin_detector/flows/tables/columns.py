"""Reads a table schema's columns from cells."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from tocsin_detector.flows.cells import Cells
from tocsin_detector.flows.schema import Schema


def table_of(
    cells: Cells,
    schema: Schema,
    label: pl.Series,
    *,
    spellings: Mapping[str, Sequence[str]] | None = None,
    signed: Collection[str] = (),
) -> pl.DataFrame:
    """`spellings` are a column's other names. Outside `signed`, a negative number means unset."""
    names = {
        name: (name, *(spellings or {}).get(name, ())) for name in (*schema.numeric, *schema.categorical)
    }
    return pl.DataFrame(
        {
            **{
                name: (cells.number if name in signed else cells.amount)(*names[name])
                for name in schema.numeric
            },
            **{name: _spelled(cells.text(*names[name]), words) for name, words in schema.categorical.items()},
            "label": label,
        }
    )


def _spelled(values: pl.Series, vocabulary: Sequence[str]) -> pl.Series:
    """Words as the vocabulary spells them, whatever their case; other words stay as they are."""
    spelling = {word.lower(): word for word in vocabulary} | {word: word for word in vocabulary}
    words = values.drop_nulls().unique()
    known = [spelling.get(word) or spelling.get(word.lower().removesuffix(".0"), word) for word in words]
    return values.replace(words, pl.Series(known, dtype=pl.String))
