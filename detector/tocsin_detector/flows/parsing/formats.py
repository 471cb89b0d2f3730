"""What the parser needs to know about a format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells, keys
from tocsin_detector.flows.schema import Schema

PACKETS = " packets"
VARIANT = " variant"
"""A table's optional column of bytes that tell apart the attacks under one label. Never a feature."""


@dataclass(frozen=True)
class InputFormat:
    name: str
    schema: Schema
    signature: Sequence[str]
    """A header, or a JSON record, that has all of these names is of this format."""
    convert: Callable[[Cells], pl.DataFrame]
    """Gives one row for each row of cells. For a table schema, it may add a count of packets as PACKETS."""
    read_labels: Callable[[pl.Series], pl.Series] = families
    """For a label column that the settings name."""
    without: Sequence[str] = ()
    """Names that rule this format out."""
    json_fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For JSON lines: the fields to read, each with its own fields if it is an object."""
    only_columns: Sequence[str] = ()
    """For speed: all that `convert` reads of a delimited file, if that is less than the whole."""
    whole_numbers: Sequence[str] = ()
    """For speed: columns that are worth trying to parse as integers at once."""
    headerless: Callable[[Sequence[str]], Sequence[str] | None] | None = None
    """For files published without a header: the column names, if a row looks like one of theirs."""
    optional_columns: tuple[str, ...] = ()
    """Last columns that a row may leave out."""
    footer: tuple[str, int] | None = None
    """The first line of a footer, and how many lines follow it."""
    one_way: bool = False
    """Whether each direction of a flow is a record of its own."""

    def matches(self, names: Sequence[str]) -> bool:
        return keys(self.signature) <= keys(names) and not keys(self.without) & keys(names)
