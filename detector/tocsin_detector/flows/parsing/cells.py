"""Turns columns of text into typed columns, and notes each row that holds something unreadable."""

import re
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.parsing.times import parse_times, rewritten

UNSET = ("", "-", "(empty)")
_NOT_A_NUMBER = (*UNSET, "na", "n/a", "nat", "null", "none")
_FLOAT32_MAX = 3.4028234e38
# Far beyond any real flow, and small enough that sums of counts cannot overflow.
_MAX_COUNT = 2**53
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"^{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}$"
_FORMATTED = r"^[-(]?[0-9]+([.,'\s][0-9]{3})*([.,][0-9]+)?(e[-+][0-9]+)?\s?[-)%]?$"
_GROUPED_BY_POINTS = r"^[1-9][0-9]{0,2}\.([1-9][0-9]{2}|0[1-9][0-9]|00[1-9])$"
_CLOCK = r"^(?:([0-9]+) ?d(?:ays?)?,? ?)?([0-9]+):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)$"
_PLAIN_NUMBERS = "save numbers plainly, with a decimal point and no digit grouping"
_OWN_FILE = "use the sensor's own file, as times lose their precision or their order of day and month"
_MAC = re.compile(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2}){5}")


@dataclass(frozen=True)
class SplitLines:
    """Rows cut into columns, which are text unless they were already seen to be whole numbers."""

    names: Sequence[str]
    columns: Sequence[pl.Series]
    lines: pl.Series
    """Each row's line number."""
    tidy: bool = False
    """No cell is padded, and every unset one is null."""
    decimal_comma: bool = False


def decode(data: bytes) -> str:
    return data.decode("utf-8", errors="replace")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name without what varies between copies of a file: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def keys(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(key, names))


class Cells:
    """Rows of text. Each getter takes the spellings of one column, and gives nulls if there is none."""

    def __init__(self, source: str, split: SplitLines, timezone: str = "UTC") -> None:
        self._columns: dict[str, list[pl.Series]] = {}
        for name, column in zip(split.names, split.columns, strict=True):
            self._columns.setdefault(key(name), []).append(column)
        self.source = source
        self._lines = split.lines
        self._tidy = split.tidy
        self._decimal_comma = split.decimal_comma
        self._timezone = timezone
        self.kept = pl.repeat(True, len(split.lines), eager=True)
        self.tally = Tally()

    def has(self, name: str) -> bool:
        return key(name) in self._columns

    def reject(self, rows: pl.Series, reason: str) -> None:
        """Skips rows as unreadable. A row counts under the first reason that it meets."""
        if lines := self._drop(rows):
            self.tally.skip(reason, *lines)

    def set_aside(self, rows: pl.Series, kind: str) -> None:
        """Passes over sound rows that are not flows."""
        if lines := self._drop(rows):
            self.tally.others[kind] += lines[1]

    def required(self, values: pl.Series) -> pl.Series:
        if values.has_nulls():
            self.reject(values.is_null(), f"{values.name} is missing")
        return values

    def put(self, name: str, text: pl.Series) -> None:
        """Sets a column, for a reader that must respell it first."""
        self._columns[key(name)] = [text]

    def nothing(self) -> pl.Series:
        return pl.repeat(None, len(self._lines), dtype=pl.String, eager=True)

    def text(self, *names: str) -> pl.Series:
        values = self._raw(names).cast(pl.String)
        if self._tidy or not values.count():
            return values
        values = values.str.strip_chars()
        return _blank(values, values.is_in(UNSET))

    def number(self, *names: str) -> pl.Series:
        """Null for NaN and the infinities, which exporters write for a rate over no time."""
        raw = self._raw(names)
        values = raw.cast(pl.Float64, strict=False)
        if values.null_count() > raw.null_count():
            values = self._unusual_numbers(raw)
        return _blank(values, ~values.is_finite()).clip(-_FLOAT32_MAX, _FLOAT32_MAX)

    def amount(self, *names: str) -> pl.Series:
        """A number that cannot be negative, where -1 stands for unset."""
        values = self.number(*names)
        return _blank(values, values < 0)

    def duration(self, *names: str) -> pl.Series:
        """Seconds, or a clock with any days before it, as pandas and nfdump write."""
        raw = self._raw(names)
        seconds = raw.cast(pl.Float64, strict=False)
        if seconds.null_count() > raw.null_count():
            parts = raw.str.strip_chars().str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
            days, hours, minutes, rest = parts
            clock = (((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + rest).round(6)
            self.put(raw.name, clock.cast(pl.String).fill_null(raw))
        return self.amount(*names)

    def count(self, *names: str, most: int = _MAX_COUNT, except_rows: pl.Series | None = None) -> pl.Series:
        raw = self._raw(names)
        if raw.dtype == pl.Int64 and raw.is_between(0, most).all():
            return raw
        values = self.number(*names)
        if except_rows is not None:
            values = _blank(values, except_rows)
        values = _blank(values, values == -1)
        wrong = (values < 0) | (values > most) | (values != values.floor())
        if wrong.any():
            raw = raw.cast(pl.String)
            self._refuse_spreadsheet(raw, wrong & raw.str.contains(_GROUPED_BY_POINTS), _PLAIN_NUMBERS)
            self.reject(wrong, f"{values.name} is not a whole number from 0 to {most:,}")
        return _blank(values, wrong).cast(pl.Int64)

    def port(self, *names: str) -> pl.Series:
        return self.count(*names, most=65535)

    def address(self, *names: str) -> pl.Series:
        values = self._raw(names)
        others = values.filter(~values.str.contains(_IPV4)).unique()
        if others.is_empty():
            return values
        short = pl.Series([canonical_address(text) for text in others], dtype=pl.String)
        wrong = others.filter(short.is_null() & ~others.str.strip_chars().is_in(UNSET))
        self.reject(values.is_in(wrong.implode()), f"{values.name} is not an address")
        return values.replace(others, short)

    def time(self, *names: str, dated: bool = False) -> pl.Series:
        """Seconds since 1970, from a number or a date. A `dated` format writes dates, or real times."""
        raw = self._raw(names)
        values = parse_times(raw, self._timezone, decimal_comma=self._decimal_comma)
        self._refuse_spreadsheet(raw, rewritten(raw, values, dated=dated), _OWN_FILE)
        if values.null_count() > raw.null_count():
            self.reject(values.is_null() & ~raw.str.strip_chars().is_in(UNSET), f"{raw.name} is not a time")
        return values

    def refuse_grouping(self, *names: str) -> None:
        """For a column of whole numbers, in which 12.983 can only be a spreadsheet's 12983."""
        raw = self.text(*names)
        self._refuse_spreadsheet(raw, raw.str.contains(_GROUPED_BY_POINTS), _PLAIN_NUMBERS)

    def _refuse_spreadsheet(self, raw: pl.Series, rows: pl.Series, remedy: str) -> None:
        """One such cell is a damaged row. More mean a reformatted column, none of which can be trusted."""
        rows = rows.fill_null(False) & self.kept
        if rows.sum() > 1:
            line, value = self._lines.filter(rows)[0], raw.filter(rows)[0][:40]
            raise FlowError(
                f"{self.source}, line {line:,}: a spreadsheet seems to have rewritten "
                f"{raw.name} as '{value}'; {remedy}."
            )
        self.reject(rows, f"{raw.name} seems to have been rewritten by a spreadsheet")

    def _raw(self, names: Sequence[str]) -> pl.Series:
        for name in names:
            if self.has(name):
                first, *repeats = self._columns[key(name)]
                for repeat in repeats:
                    self.reject(first.ne_missing(repeat), f"two columns named {name} disagree")
                return first.alias(name)
        return self.nothing().alias(names[0])

    def _unusual_numbers(self, raw: pl.Series) -> pl.Series:
        text = raw.str.strip_chars().str.to_lowercase().str.replace("\u2212", "-", literal=True)
        if self._decimal_comma and text.str.contains(",", literal=True).any():
            self.refuse_grouping(raw.name)
            text = text.str.replace(",", ".", literal=True)
        hexadecimal = text.str.extract(r"^0x([0-9a-f]{1,15})$").str.to_integer(base=16)
        truth = text.replace_strict({"true": 1.0, "false": 0.0}, default=None, return_dtype=pl.Float64)
        values = text.cast(pl.Float64, strict=False).fill_null(hexadecimal).fill_null(truth)
        wrong = values.is_null() & ~text.is_in(_NOT_A_NUMBER)
        self._refuse_spreadsheet(raw, wrong & text.str.contains(_FORMATTED), _PLAIN_NUMBERS)
        self.reject(wrong, f"{raw.name} is not a number")
        return values

    def _drop(self, rows: pl.Series) -> tuple[int, int] | None:
        if not rows.any():
            return None
        rows = rows.fill_null(False) & self.kept
        self.kept = self.kept & ~rows
        lines = self._lines.filter(rows)
        return (lines[0], len(lines)) if len(lines) else None


def each_word(column: pl.Series, meaning: Callable[[str], object], dtype: pl.DataType) -> pl.Series:
    """Applies a function once for each distinct value. Nulls stay null."""
    words = column.unique().drop_nulls()
    meanings = pl.Series([meaning(word) for word in words], dtype=dtype)
    return meanings.gather(column.cast(pl.Enum(words)).to_physical()).alias(column.name)


def canonical_address(text: str) -> str | None:
    """One spelling for each IP or MAC address; None for anything else."""
    text = text.strip().lower()
    family = socket.AF_INET6 if ":" in text else socket.AF_INET
    try:
        return socket.inet_ntop(family, socket.inet_pton(family, text))
    except (OSError, ValueError):
        return text if _MAC.fullmatch(text) else None


def _blank(values: pl.Series, rows: pl.Series) -> pl.Series:
    return values.set(rows.fill_null(False), None) if rows.any() else values
