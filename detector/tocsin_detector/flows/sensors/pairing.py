"""Joins the two one-way records of a flow into one row."""

import polars as pl

from tocsin_detector.flows.parsing.formats import Joining
from tocsin_detector.flows.sensors.neutral import ECHO_REPLIES, FLAG_BITS, derive

_SLICE_SECONDS = 30
"""A record this long may have been cut from a longer flow, so that either side may speak first in it."""


def is_forward() -> pl.Expr:
    """True for one of a connection's two directions, and false for the other."""
    src, dst = pl.col("src_addr"), pl.col("dst_addr")
    return (src < dst) | ((src == dst) & (pl.col("src_port") < pl.col("dst_port")).fill_null(False))


def connection(*also: pl.Expr) -> pl.Expr:
    """A number that both directions share."""
    src, dst = (pl.struct(addr=f"{side}_addr", port=f"{side}_port").hash() for side in ("src", "dst"))
    return pl.struct(
        "protocol",
        *(part.alias(f"part{index}") for index, part in enumerate(also)),
        low=pl.min_horizontal(src, dst),
        high=pl.max_horizontal(src, dst),
    ).hash()


def paired(records: pl.DataFrame, joining: Joining) -> pl.DataFrame:
    rows = records.with_row_index("row")
    is_request, is_reply = (
        pl.any_horizontal(
            (pl.col("protocol") == protocol) & (pl.col("icmp_type") == types[index])
            for protocol, types in ECHO_REPLIES.items()
        ).fill_null(False)
        for index in (0, 1)
    )
    # Two hosts that ping each other make two flows.
    key = connection((is_request | is_reply) & (is_forward() ^ is_reply))
    latest_end = (pl.col("time") + pl.col("duration").fill_null(0)).cum_max().shift().over("key")
    candidates = (
        rows.filter(
            pl.coalesce("dst_packets", "dst_bytes", 0) == 0,
            pl.col("icmp_type").is_null() | is_request | is_reply,
        )
        .with_columns(key=key, forward=is_forward(), is_reply=is_reply)
        .sort("key", "time", "row")
        .with_columns(burst=(pl.col("time") > latest_end + joining.gap_seconds).fill_null(True).cum_sum())
        .with_columns(turn=pl.int_range(pl.len()).over("burst", "forward"))
    )
    both = candidates.join(candidates, on=["burst", "turn"], suffix="_back").filter(
        pl.col("forward") != pl.col("forward_back"), _opened_first(joining)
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


def _opened_first(joining: Joining) -> pl.Expr:
    """True for exactly one of a pair's two orders. Times often tie, as some logs have whole seconds."""
    is_long = (pl.min_horizontal("duration", "duration_back") >= _SLICE_SECONDS).fill_null(False)
    saw_the_start = (pl.col("src_syn") | pl.col("src_syn_back")).fill_null(~is_long) & joining.exact_times

    def rank(suffix: str) -> list[pl.Expr]:
        port = pl.col(f"src_port{suffix}")
        return [
            pl.col(f"is_reply{suffix}"),
            ~pl.col(f"src_syn{suffix}"),
            pl.when(saw_the_start).then(f"time{suffix}"),
            # Clients use the higher port.
            -port,
            pl.col(f"time{suffix}"),
            pl.col(f"row{suffix}"),
        ]

    return pl.coalesce(pl.when(a != b).then(a < b) for a, b in zip(rank(""), rank("_back"), strict=True))
