"""Features of a table's row: a fixed squashing of each number, and one flag for each known word."""

import numpy as np
import polars as pl

from tocsin_detector.features.layout import Layout
from tocsin_detector.flows.schema import Schema
from tocsin_detector.model.weights import Floats


def layout(schema: Schema) -> Layout:
    return Layout(
        tuple(
            tuple(name for column in group for name in _features(schema, column))
            for group in schema.groups.values()
        )
    )


def columns_of_features(schema: Schema) -> list[str]:
    return [column for group in schema.groups.values() for column in group for _ in _features(schema, column)]


def encode(schema: Schema, table: pl.DataFrame) -> Floats:
    features = [
        feature.cast(pl.Float32).fill_null(0).alias(name)
        for group in schema.groups.values()
        for column in group
        for name, feature in _features(schema, column).items()
    ]
    return np.array(table.select(features).to_numpy(), np.float32, order="C")


def _features(schema: Schema, column: str) -> dict[str, pl.Expr]:
    value = pl.col(column)
    if column in schema.categorical:
        return {f"{column}={word}": value == word for word in schema.categorical[column]}
    # The double logarithm gives a rate in [0, 1] and a count of 10^9 bytes a like range. It leaves little
    # room between none and a few, which is often the telling difference, so that gets a flag.
    return {column: value.sign() * value.abs().log1p().log1p(), f"{column}=nonzero": value != 0}
