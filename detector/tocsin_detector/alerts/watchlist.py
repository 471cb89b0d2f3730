"""A list of outside addresses that other sites have reported, as the node writes it."""

import time
from pathlib import Path

import polars as pl

from tocsin_detector.alerts.watch_file import WatchFile


class ListedAddresses:
    """A `Watch` that raises an alert for any flow to or from a listed address."""

    def __init__(self, path: Path) -> None:
        self._entries = WatchFile.read(path).entries

    def __call__(self, flows: pl.DataFrame) -> pl.DataFrame:
        now = time.time()
        notes = {
            str(entry.address): f"{entry.address} was reported by {entry.sites} sites"
            for entry in self._entries
            if entry.expires > now
        }
        ends = pl.col("src_addr", "dst_addr").replace_strict(notes, default=None, return_dtype=pl.String)
        return flows.select(evidence=pl.coalesce(ends), raises=pl.coalesce(ends).is_not_null())
