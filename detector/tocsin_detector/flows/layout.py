"""Recognises a format from one line, and splits the lines that follow into cells."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.catalogue import JSON_LINES
from tocsin_detector.flows.cells import Split, decode, key
from tocsin_detector.flows.formats import Format
from tocsin_detector.flows.json_lines import json_object, read_json_lines
from tocsin_detector.flows.sensors import zeek

SEPARATORS = ",\t;|"
# IoT-23 appended its two label fields with three spaces in place of tabs.
_IOT23_GAP = "   "
_ZEEK_FIELDS = re.compile(r'"?#fields"?(.)(.*)', re.IGNORECASE)


@dataclass(frozen=True)
class Delimited:
    format: Format
    names: Sequence[str]
    separator: str
    has_header: bool = True
    quoted: bool = True
    gaps: bool = False

    @property
    def decimal_comma(self) -> bool:
        """Where the comma is the decimal mark, spreadsheets separate with semicolons."""
        return self.separator == ";"

    @property
    def markers(self) -> list[bytes]:
        """Bytes found in every line that may not be a row, so that other lines need no look."""
        markers = [b"\n#", b'\n"#', b"\n{"]
        if self.has_header and self.format is not zeek.TSV:
            markers.append(max(self.names, key=len).encode())
        if self.format.footer:
            markers.append(b"\n" + self.format.footer[0].encode())
        return markers

    def split(self, data: bytes, numbers: pl.Series, tally: Tally) -> Split:
        if self.gaps:
            data = data.replace(_IOT23_GAP.encode(), self.separator.encode())
        lines = len(numbers)
        # Polars refuses long rows but pads short ones; with no long row, this count rules those out.
        if data.count(self.separator.encode()) == lines * (len(self.names) - 1):
            try:
                frame = pl.read_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    quote_char='"' if self.quoted else None,
                    schema={str(index): pl.String for index in range(len(self.names))},
                    null_values="-",
                    encoding="utf8-lossy",
                )
            except pl.exceptions.PolarsError:
                pass
            else:
                last = frame.to_series(-1)
                doubtful = self.quoted and last.has_nulls() and b'"' in data
                if frame.height == lines and not doubtful and not _has_blank_row(frame):
                    return self.names, frame.get_columns(), numbers
        return self._split_each_line(data, numbers, tally)

    def _split_each_line(self, data: bytes, lines: pl.Series, tally: Tally) -> Split:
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
        return self.names, series, pl.Series(numbers, dtype=pl.Int64)


@dataclass(frozen=True)
class JsonLines:
    format: Format
    fields: Mapping[str, Sequence[str]]
    """The fields to read, as this file spells them."""
    decimal_comma = False
    markers = (b"\n#",)

    def split(self, data: bytes, numbers: pl.Series, tally: Tally) -> Split:
        return read_json_lines(data, numbers, self.fields, tally)


Layout = Delimited | JsonLines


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


def recognise(line: str, formats: Sequence[Format], extra_fields: Sequence[str]) -> Layout | None:
    """The layout that a header names, or that a first record shows."""
    if (record := json_object(line)) is not None:
        spelling = {key(name): name for name in record}
        for known in JSON_LINES:
            if known.matches(list(record)):
                wanted = dict.fromkeys(extra_fields, ()) | dict(known.json_fields)
                return JsonLines(known, {spelling.get(key(name), name): wanted[name] for name in wanted})
        return None
    for separator in SEPARATORS:
        row = _trimmed(split_fields(line, separator, quoted=True) or [])
        for known in formats:
            if row and known.matches(row):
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
    return list(json_object(line) or max(splits, key=len))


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


def _has_blank_row(frame: pl.DataFrame) -> bool:
    if not all(column.has_nulls() for column in frame):
        return False
    return frame.select(pl.all_horizontal(pl.all().is_null())).to_series().any()
