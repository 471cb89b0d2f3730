"""A list of outside addresses that other sites have reported, as the node writes it."""

import time
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from tocsin_detector.errors import DetectorError

_MOST_BYTES = 32 << 20


class _Entry(BaseModel):
    address: str = Field(max_length=64)
    expires: float
    sites: int = Field(ge=0, lt=2**16)


class _File(BaseModel):
    version: Literal[1]
    entries: list[_Entry]


class WatchList:
    """A `Watch` that raises an alert for any flow to or from a listed address."""

    def __init__(self, path: Path) -> None:
        """No file is an empty list: the node writes none until there is something to watch."""
        self._entries: list[_Entry] = []
        if not path.exists() and path.parent.is_dir():
            return
        if path.stat().st_size > _MOST_BYTES:
            raise DetectorError(f"{path} is larger than a watch list may be ({_MOST_BYTES >> 20} MiB).")
        try:
            self._entries = _File.model_validate_json(path.read_bytes()).entries
        except ValidationError as error:
            raise DetectorError(f"{path} is not a watch list of version 1.") from error

    def __call__(self, flows: pl.DataFrame) -> pl.DataFrame:
        now = time.time()
        notes = {
            entry.address: f"{entry.address} was reported by {entry.sites} sites"
            for entry in self._entries
            if entry.expires > now
        }
        ends = pl.col("src_addr", "dst_addr").replace_strict(notes, default=None, return_dtype=pl.String)
        return flows.select(evidence=pl.coalesce(ends), raises=pl.coalesce(ends).is_not_null())
