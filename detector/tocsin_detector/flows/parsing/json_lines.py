"""Splits JSON lines into columns of text."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.parsing.cells import SplitLines, decode

_LINES_IN_A_PART = 1000

Fields = Mapping[str, Sequence[str]]


def read_json_lines(
    data: bytes,
    numbers: pl.Series,
    fields: Fields,
    tally: Tally,
    integers: Sequence[str] = (),
) -> SplitLines:
    """A field that lists fields of its own is an object; they become columns named `outer.inner`."""
    frame = _at_once(data, len(numbers), fields, integers)
    if frame is None:
        frame, numbers = _in_parts(data, numbers, fields, tally)
    columns = [frame[name] for name, inner in fields.items() if not inner]
    for name, inner in fields.items():
        columns += [frame[name].struct.field(field).alias(f"{name}.{field}") for field in inner]
    return SplitLines([column.name for column in columns], columns, numbers)


def without_prefixes(data: bytes) -> bytes:
    """Takes off what syslog puts before each record, and empties the lines that hold none."""
    return re.sub(rb"(?m)^[^{\n]+", b"", data)


def _schema(fields: Fields, integers: Sequence[str] = ()) -> dict[str, pl.DataType]:
    def kind(name: str) -> pl.DataType:
        return pl.Int64() if name in integers else pl.String()

    return {
        name: pl.Struct({field: kind(f"{name}.{field}") for field in inner}) if inner else kind(name)
        for name, inner in fields.items()
    }


def _at_once(data: bytes, lines: int, fields: Fields, integers: Sequence[str] = ()) -> pl.DataFrame | None:
    """None if any line is blank or damaged."""
    for whole in [integers, ()] if integers else [()]:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data, schema=_schema(fields, whole))
            return frame if frame.height == lines else None
    return None


def _in_parts(
    data: bytes, numbers: pl.Series, fields: Fields, tally: Tally
) -> tuple[pl.DataFrame, pl.Series]:
    """Only the neighbours of a damaged line take the slow way."""
    lines, frames, kept = data.split(b"\n"), [pl.DataFrame(schema=_schema(fields))], []
    for start in range(0, len(numbers), _LINES_IN_A_PART):
        places = numbers.slice(start, _LINES_IN_A_PART).to_list()
        part = b"\n".join(lines[start : start + len(places)])
        if (frame := _at_once(part, len(places), fields)) is not None:
            kept += places
        else:
            rows = []
            for number, line in zip(places, decode(part).split("\n"), strict=False):
                if (record := json_object(line)) is not None:
                    rows.append({name: _cell(record.get(name), inner) for name, inner in fields.items()})
                    kept.append(number)
                elif line.strip():
                    tally.skip("the line is cut short or is not a JSON object", number)
            frame = pl.DataFrame(rows, schema=_schema(fields))
        frames.append(frame)
    return pl.concat(frames, rechunk=True), pl.Series(kept, dtype=pl.Int64)


def json_object(line: str) -> dict[str, object] | None:
    try:
        record = json.loads(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _cell(value: object, inner: Sequence[str] = ()) -> object:
    if inner:
        return {name: _cell(value.get(name)) for name in inner} if isinstance(value, dict) else None
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which is not text.
        return value.encode(errors="replace").decode()
    return None if value is None else json.dumps(value)
