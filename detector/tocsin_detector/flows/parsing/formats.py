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
class Joining:
    """How a format's records make up flows. Each is one direction of a flow, unless they are status records."""

    gap_seconds: float = 5
    """A record that starts later than this after the other direction's end belongs to another flow."""
    exact_times: bool = True
    """Whether the earlier record is the side that spoke first."""
    status_records: bool = False
    """Whether an open flow is reported every few seconds, with both directions."""


@dataclass(frozen=True)
class InputFormat:
    name: str
    schema: Schema
    signature: Sequence[str | tuple[str, ...]]
    """A header, or a JSON record, that has all of these names is of this format. A tuple is a choice."""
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
    remarks: tuple[str, ...] = ()
    """How other lines start that are not records."""
    joining: Joining | None = None
    fallback: "InputFormat | None" = None
    """For JSON lines: how to read a log that has given no flow in this format."""
    cure: str = ""
    """How to make the sensor log all that a model leans on."""

    @property
    def prefixes(self) -> list[bytes]:
        """How the lines start that may not be rows, so that other lines need no look."""
        starts = ["#", "{", *(self.footer or ())[:1], *self.remarks]
        return [f"{quote}{start}".encode() for start in starts for quote in ("", '"')]

    def missing(self, names: Sequence[str]) -> list[str]:
        present = keys(names)
        choices = [(choice,) if isinstance(choice, str) else choice for choice in self.signature]
        return [choice[0] for choice in choices if not keys(choice) & present]

    def matches(self, names: Sequence[str]) -> bool:
        if len(names) < len(self.signature):
            return False
        return not self.missing(names) and not keys(self.without) & keys(names)
