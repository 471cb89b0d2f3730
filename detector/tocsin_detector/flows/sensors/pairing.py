"""Joins the two one-way records of a flow into one row."""

from dataclasses import replace

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.sensors.neutral import ECHO_REPLIES, FLAG_BITS, derive

GAP_SECONDS = 5.0
"""A record that starts later than this after the other's end belongs to another flow."""
HELD_RECORDS = 20_000
"""How far back a record may wait for its other direction when a batch ends between them."""


class Pairer:
    def __init__(self) -> None:
        self._held: pl.DataFrame | None = None

    def pair(self, flows: Flows, *, more: bool) -> Flows:
        """With `more`, the last rows wait for the next call, so that they can still meet a partner."""
        records = flows.table if self._held is None else pl.concat([self._held, flows.table])
        table = _paired(records)
        flows.tally.paired += records.height - table.height
        ready = max(0, table.height - HELD_RECORDS) if more else table.height
        self._held = table[ready:]
        return replace(flows, table=table[:ready])


def _paired(records: pl.DataFrame) -> pl.DataFrame:
    rows = records.with_row_index("row")
    ends = {
        side: pl.format("{} {}", f"{side}_addr", pl.col(f"{side}_port").fill_null(0))
        for side in ("src", "dst")
    }
    is_reply = pl.any_horizontal(
        (pl.col("protocol") == protocol) & (pl.col("icmp_type") == reply)
        for protocol, (_, reply) in ECHO_REPLIES.items()
    ).fill_null(False)
    is_request = pl.any_horizontal(
        (pl.col("protocol") == protocol) & (pl.col("icmp_type") == request)
        for protocol, (request, _) in ECHO_REPLIES.items()
    ).fill_null(False)
    forward = ends["src"] < ends["dst"]
    key = pl.format(
        "{} {} {} {}",
        pl.col("protocol").fill_null(-1),
        pl.min_horizontal(ends.values()),
        pl.max_horizontal(ends.values()),
        # Two hosts that ping each other make two flows.
        (pl.col("transport") == "icmp") & (forward ^ is_reply),
    )
    latest_end = (pl.col("time") + pl.col("duration").fill_null(0)).cum_max().shift().over("key")
    candidates = (
        rows.filter(pl.col("dst_packets") == 0, (pl.col("transport") != "icmp") | is_request | is_reply)
        .with_columns(key=key, forward=forward, is_reply=is_reply)
        .sort("key", "time", "row")
        .with_columns(burst=(pl.col("time") > latest_end + GAP_SECONDS).fill_null(True).cum_sum())
        .with_columns(turn=pl.int_range(pl.len()).over("burst", "forward"))
    )
    both = candidates.join(candidates, on=["burst", "turn"], suffix="_back").filter(
        pl.col("forward") != pl.col("forward_back"), _opened_first()
    )
    end, end_back = pl.col("time") + pl.col("duration"), pl.col("time_back") + pl.col("duration_back")
    start = pl.min_horizontal("time", "time_back")
    merged = both.with_columns(
        *(pl.col(f"src_{name}_back").alias(f"dst_{name}") for name in ("packets", "bytes", *FLAG_BITS)),
        row=pl.min_horizontal("row", "row_back"),
        time=start,
        duration=(pl.max_horizontal(end, end_back) - start).round(6),
        label=pl.coalesce("label", "label_back"),
    )
    single = rows.filter(~pl.col("row").is_in(pl.concat([both["row"], both["row_back"]]).implode()))
    return derive(pl.concat([single, merged.select(rows.columns)]).sort("row"))


def _opened_first() -> pl.Expr:
    """True for exactly one of a pair's two orders. Times often tie, as the long layout has whole seconds."""

    def rank(suffix: str) -> list[pl.Expr]:
        return [
            pl.col(f"is_reply{suffix}"),
            ~pl.col(f"src_syn{suffix}"),
            pl.col(f"time{suffix}"),
            # Clients use the higher port.
            -pl.col(f"src_port{suffix}"),
            pl.col(f"row{suffix}"),
        ]

    return pl.coalesce(pl.when(a != b).then(a < b) for a, b in zip(rank(""), rank("_back"), strict=True))
