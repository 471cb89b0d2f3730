"""Splits JSON lines into columns of text."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.cells import Split, decode


def read_json_lines(
    data: bytes,
    numbers: pl.Series,
    fields: Mapping[str, Sequence[str]],
    tally: Tally,
    integers: Sequence[str] = (),
) -> Split:
    """A field that lists fields of its own is an object; they become columns named `outer.inner`."""
    schema: dict[str, pl.DataType] = {
        name: pl.Struct(dict.fromkeys(inner, pl.String)) if inner else pl.String()
        for name, inner in fields.items()
    }
    frame = None
    for whole in [integers, ()] if integers else [()]:
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_ndjson(data, schema=schema | dict.fromkeys(whole, pl.Int64()))
            break
    if frame is None or frame.height != len(numbers):
        rows, kept = [], []
        for number, line in zip(numbers, decode(data).split("\n"), strict=False):
            if (record := json_object(line)) is not None:
                rows.append({name: _cell(record.get(name), inner) for name, inner in fields.items()})
                kept.append(number)
            elif line.strip():
                tally.skip("the line is cut short or is not a JSON object", number)
        frame, numbers = pl.DataFrame(rows, schema=schema), pl.Series(kept, dtype=pl.Int64)
    columns = [frame[name] for name, inner in fields.items() if not inner]
    for name, inner in fields.items():
        columns += [frame[name].struct.field(field).alias(f"{name}.{field}") for field in inner]
    return Split([column.name for column in columns], columns, numbers)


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
