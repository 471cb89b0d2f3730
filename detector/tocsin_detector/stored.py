"""A private file that holds a table and a versioned header: Parquet, with JSON in its metadata."""

import io
from pathlib import Path
from typing import TypeVar

import polars as pl
from pydantic import BaseModel, ValidationError

from tocsin_detector.errors import DetectorError
from tocsin_system.files import write_durably

Header = TypeVar("Header", bound=BaseModel)


def write_stored(path: Path, header: BaseModel, table: pl.DataFrame) -> None:
    content = io.BytesIO()
    table.write_parquet(content, compression="lz4", metadata={"tocsin": header.model_dump_json()})
    write_durably(path, content.getvalue(), 0o600)


def read_stored(path: Path, kind: type[Header], what: str) -> tuple[Header, pl.DataFrame]:
    content = path.read_bytes()
    try:
        header = kind.model_validate_json(pl.read_parquet_metadata(io.BytesIO(content)).get("tocsin", ""))
        return header, pl.read_parquet(io.BytesIO(content))
    except (ValidationError, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DetectorError(f"{path} is not {what}, or is damaged or of another version.") from error
