"""Makes flows of records that each hold a part of one: one direction, or one slice of its time."""

import base64
from dataclasses import replace
from io import BytesIO

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.parsing.formats import Joining
from tocsin_detector.flows.sensors.neutral import derive
from tocsin_detector.flows.sensors.pairing import paired
from tocsin_detector.flows.sensors.slices import Directions, merged, unfinished

HELD_RECORDS = 20_000
"""How far back a record may wait for its other part when a batch ends between them."""
_LONGEST_STATUS_SECONDS = 300
"""A sensor that writes longer records is not reporting on open flows every few seconds."""


class Joiner:
    """Follows one file. `waiting` is what `waiting()` gave, to go on from there."""

    def __init__(self, waiting: str | None = None) -> None:
        self._held = pl.DataFrame(schema=FLOW_COLUMNS)
        if waiting:
            self._held = pl.concat([self._held, pl.read_ipc(BytesIO(base64.b64decode(waiting)))])
        self._directions = Directions()
        self._has_pairs = self._has_whole_flows = False

    def waiting(self) -> str | None:
        """The rows that are held back, as text."""
        if self._held.is_empty():
            return None
        self._held.write_ipc(buffer := BytesIO(), compression="zstd")
        return base64.b64encode(buffer.getvalue()).decode()

    def join(self, flows: Flows, joining: Joining | None, *, more: bool, last: bool) -> Flows:
        """With `more`, the last rows wait for the next call. Until the `last`, so do flows that are open."""
        if joining is None and self._held.is_empty():
            return flows
        if joining and joining.status_records:
            self._has_whole_flows |= (flows.table["duration"] > _LONGEST_STATUS_SECONDS).any()
            joining = None if self._has_whole_flows else joining
        table = records = pl.concat([self._held, flows.table])
        waits = pl.lit(False)
        if joining:
            if joining.status_records:
                table = merged(self._directions.align(records))
                waits = unfinished()
            else:
                table = self._paired(records, joining)
            flows.tally.paired += records.height - table.height
            if more:
                waits |= pl.int_range(pl.len()) >= table.height - HELD_RECORDS
        held = table.with_columns(waits=waits & (not last))["waits"]
        self._held, table = table.filter(held), table.filter(~held)
        if joining and not joining.status_records:
            table = self._directions.align(table)
        return replace(flows, table=table)

    def _paired(self, records: pl.DataFrame, joining: Joining) -> pl.DataFrame:
        table = paired(records, joining)
        self._has_pairs |= table.height < records.height
        if not self._has_pairs:
            return table
        # Replies have records of their own here, so a record without one had no reply.
        return derive(
            table.with_columns(
                pl.col(f"dst_{unit}").fill_null(pl.col(f"src_{unit}") * 0) for unit in ("packets", "bytes")
            )
        )
