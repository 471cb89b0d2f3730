"""Recognises a format from one line, and splits the lines that follow into cells."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.parsing.catalogue import JSON_LINES
from tocsin_detector.flows.parsing.cells import UNSET, SplitLines, decode, key, keys
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.parsing.json_lines import json_object, read_json_lines, without_prefixes
from tocsin_detector.flows.parsing.printed import Printed, printed_header
from tocsin_detector.flows.sensors import zeek

SEPARATORS = ",\t;|"
# IoT-23 appended its two label fields with three spaces in place of tabs.
_IOT23_GAP = "   "
_ZEEK_FIELDS = re.compile(r'"?#fields"?(.)(.*)', re.IGNORECASE)


@dataclass(frozen=True)
class Delimited:
    format: InputFormat
    names: Sequence[str]
    separator: str
    has_header: bool = True
    quoted: bool = True
    gaps: bool = False
    extra_columns: Sequence[str] = ()
    """Those that the settings name."""

    @property
    def prefixes(self) -> list[bytes]:
        return self.format.prefixes

    @property
    def header_word(self) -> bytes | None:
        """What a later header would hold, even with its columns in another order."""
        return max(self.names, key=len).encode() if self.has_header and self.format is not zeek.TSV else None

    def split(self, data: bytes, numbers: pl.Series, tally: Tally) -> SplitLines:
        if not self.quoted and data.startswith(b'"'):
            # Zeek quotes nothing, but a spreadsheet may have quoted everything.
            return replace(self, quoted=True).split(data, numbers, tally)
        if self.gaps:
            data = data.replace(_IOT23_GAP.encode(), self.separator.encode())
        split = self._split_at_once(data, numbers) or self._split_each_line(data, numbers, tally)
        # Where the comma is the decimal mark, spreadsheets separate with semicolons.
        return replace(split, decimal_comma=self.separator == ";")

    def _split_at_once(self, data: bytes, numbers: pl.Series) -> SplitLines | None:
        """None unless every line is a full row. Polars would pad a short one without a word."""
        if not data or not _is_rectangular(data, self.separator, len(self.names)):
            return None
        has_quotes = self.quoted and b'"' in data
        wanted = keys([*self.format.only_columns, *self.extra_columns])
        # A separator within quotes is miscounted above, but then shows as a gap in the last column.
        everything = has_quotes or not self.format.only_columns
        # Other columns may stand in for usual ones that the log lacks.
        everything |= not keys(self.format.whole_numbers) <= keys(self.names)
        chosen = [index for index, name in enumerate(self.names) if everything or key(name) in wanted]
        for integers in dict.fromkeys([keys(self.format.whole_numbers), frozenset()]):
            try:
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    quote_char='"' if has_quotes else None,
                    schema={
                        str(i): pl.Int64 if key(n) in integers else pl.String
                        for i, n in enumerate(self.names)
                    },
                    columns=chosen,
                    null_values=list(UNSET[1:]),
                    encoding="utf8" if data.isascii() else "utf8-lossy",
                )
            except pl.exceptions.PolarsError:
                continue
            if (
                frame.height != len(numbers)
                or _has_blank_row(frame)
                or (has_quotes and frame.to_series(-1).has_nulls())
            ):
                return None
            tidy = (
                not has_quotes
                and b" " not in data
                and data.isascii()
                and (self.separator == "\t" or b"\t" not in data)
            )
            return SplitLines([self.names[index] for index in chosen], frame.get_columns(), numbers, tidy)
        return None

    def _split_each_line(self, data: bytes, lines: pl.Series, tally: Tally) -> SplitLines:
        width = len(self.names)
        fewest = width - (self.names[-1] in self.format.optional_columns)
        rows, numbers = [], []
        for number, line in zip(lines, decode(data).split("\n"), strict=False):
            if not line.strip(self.separator + ' \r"\x1a'):
                continue
            row = split_fields(line.rstrip("\r"), self.separator, quoted=self.quoted)
            if row is None:
                tally.skip("a quotation mark is not closed", number)
            elif len(row) < fewest:
                tally.skip(f"the line is cut short: it has fewer than {fewest} fields", number)
            elif any(row[width:]):
                tally.skip(f"the line has more than {width} fields", number)
            else:
                rows.append(row if len(row) == width else [*row, ""][:width])
                numbers.append(number)
        columns = zip(*rows, strict=True) if rows else [()] * width
        series = [pl.Series(column, dtype=pl.String).replace(["", "-"], None) for column in columns]
        return SplitLines(self.names, series, pl.Series(numbers, dtype=pl.Int64))


@dataclass(frozen=True)
class JsonLines:
    format: InputFormat
    fields: Mapping[str, Sequence[str]]
    """The fields to read, as this file spells them."""
    prefixed: bool = False
    """Whether the records came through syslog."""
    has_header = False
    prefixes = (b"#",)
    header_word = None

    def split(self, data: bytes, numbers: pl.Series, tally: Tally) -> SplitLines:
        names = [*self.fields, *(f"{name}.{field}" for name, inner in self.fields.items() for field in inner)]
        integers = [name for name in names if key(name) in keys(self.format.whole_numbers)]
        if self.prefixed:
            if others := len(re.findall(rb"(?m)^[^{\s][^{\n]*$", data)):
                tally.others["other syslog messages"] += others
            data = without_prefixes(data)
        return read_json_lines(data, numbers, self.fields, tally, integers)


Layout = Delimited | JsonLines | Printed


def zeek_fields(line: str) -> Delimited | None:
    """The layout that a `#fields` line announces, whether or not it is a conn log's."""
    if not (match := _ZEEK_FIELDS.match(line)):
        return None
    separator, rest = match.groups()
    if separator not in SEPARATORS:
        return None
    gaps = _IOT23_GAP in rest.strip()
    names = _trimmed(split_fields(rest.replace(_IOT23_GAP, separator), separator, quoted=True) or [])
    return Delimited(zeek.TSV, names, separator, quoted=separator != "\t" or line[0] == '"', gaps=gaps)


def recognise(line: str, formats: Sequence[InputFormat], extra_fields: Sequence[str]) -> Layout | None:
    """The layout that a header names, or that a first record shows."""
    prefix, brace, rest = line.partition("{")
    if brace and (record := json_object(brace + rest)) is not None:
        spelling = {key(name): name for name in record}
        for known in JSON_LINES:
            if known.matches(list(record)) or (known is zeek.JSON and zeek.is_record(record)):
                wanted = dict.fromkeys(extra_fields, ()) | dict(known.json_fields)
                fields = {spelling.get(key(name), name): wanted[name] for name in wanted}
                return JsonLines(known, fields, prefixed=bool(prefix.strip()))
        if not prefix.strip():
            return None
    if (printed := printed_header(line)) is not None and len(formats) > 1:
        return printed
    for separator in [separator for separator in SEPARATORS + " " if separator in line] or ",":
        row = _trimmed(split_fields(line, separator, quoted=True) or [])
        if not row or (separator == " " and "" in row):
            continue
        for known in formats:
            if known.matches(row):
                names = _trimmed([part for name in row for part in name.split(_IOT23_GAP)])
                if known is zeek.CSV and len(names) > len(row):
                    return Delimited(known, names, separator, gaps=True)
                return Delimited(known, row, separator)
            if known.headerless and (published := known.headerless(row)):
                return Delimited(known, published, separator, has_header=False)
    return None


def header_names(line: str) -> list[str]:
    """The names in a line, if it were a header."""
    splits = (split_fields(line, separator, quoted=True) or [] for separator in SEPARATORS)
    widest = max(splits, key=len)
    return list(json_object(line) or (widest if len(widest) > 1 else line.split()))


def split_fields(line: str, separator: str, *, quoted: bool) -> list[str] | None:
    if not quoted or '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _trimmed(row: Sequence[str]) -> list[str]:
    """Without padding, and without the empty cells that a spreadsheet adds at the end."""
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_rectangular(data: bytes, separator: str, width: int) -> bool:
    octets = np.frombuffer(data, np.uint8)
    newlines = octets == ord("\n")
    # Of all the delimiters, each one that ends a row must be a newline, and no other.
    ends = np.flatnonzero(newlines | (octets == ord(separator)))
    return len(ends) == np.count_nonzero(newlines) * width and bool(newlines[ends[width - 1 :: width]].all())


def _has_blank_row(frame: pl.DataFrame) -> bool:
    if not all(column.has_nulls() for column in frame):
        return False
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series().any()
