"""Follows a connection through the records into which a sensor's timer cut it."""

import polars as pl

from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.sensors.neutral import FLAG_BITS, LONGEST_FLOW_SECONDS, TCP, derive
from tocsin_detector.flows.sensors.pairing import connection, is_forward

MAX_CONNECTIONS = 100_000
"""How many are remembered, or held open."""
_SIDED = ("addr", "port", "packets", "bytes", *FLAG_BITS)
_IS_TCP = pl.col("protocol").eq_missing(TCP)
# The silence after which Zeek ends a flow.
_IDLE_SECONDS = pl.when(_IS_TCP).then(300).otherwise(60)
_END = pl.col("time") + pl.col("duration").fill_null(0)
_CLOSED = (pl.col("src_rst") | pl.col("dst_rst") | (pl.col("src_fin") & pl.col("dst_fin"))).fill_null(False)
_STREAM_SECONDS = 2
# Each kind of ICMP message, and each way, is a flow of its own.
_KEY = connection(pl.col("icmp_type"), pl.col("icmp_code"), pl.col("src_port").is_null() & is_forward())


class Directions:
    """Remembers who opened each connection, and that it had a handshake, for its later slices."""

    def __init__(self) -> None:
        self._known: pl.DataFrame | None = None

    def align(self, table: pl.DataFrame) -> pl.DataFrame:
        replied = (pl.coalesce("dst_packets", "dst_bytes") > 0).fill_null(False)
        rows = table.select(
            "time",
            row=pl.int_range(pl.len()),
            key=_KEY,
            expires=_END + _IDLE_SECONDS,
            forward=is_forward() ^ _is_lone_reply(),
            way=is_forward(),
            # A record of one direction may be the reply, whatever its flags.
            sure=replied,
            syn=pl.col("src_syn").fill_null(False),
            shook=(pl.col("src_syn") & pl.col("dst_syn")).fill_null(False),
        )
        known = rows.clear() if self._known is None else self._known
        recalled = known["key"].is_in(rows["key"].implode())
        starts = (pl.col("key") != pl.col("key").shift()) | (pl.col("time") > pl.col("expires").shift())
        starts = (starts | (pl.col("syn") & pl.col("sure"))).fill_null(True)
        # The first record with both directions overrules those before it.
        was_sure = pl.when(starts | pl.col("sure")).then("sure").forward_fill().shift()
        leads = starts | (pl.col("sure") & ~was_sure)
        # A lone SYN soon after is the reply, and any later one opens a connection of its own.
        leads |= pl.col("syn") & (pl.col("time") - pl.col("time").shift() > _STREAM_SECONDS)
        chains = (
            pl.concat([known.filter(recalled), rows])
            .sort("key", "time", "row")
            .with_columns(
                pl.when(leads).then(pl.col("forward", "sure", "shook")).forward_fill().name.keep(),
                turned=pl.col("way") != pl.when(leads).then("forward").forward_fill(),
            )
        )
        latest = chains.filter(pl.col("key").is_last_distinct()).sort("time").drop("turned")
        latest = latest.with_columns(row=pl.lit(-1, pl.Int64))
        self._known = pl.concat([known.filter(~recalled), latest]).tail(MAX_CONNECTIONS).rechunk()
        chains = chains.filter(pl.col("row") >= 0).sort("row")
        turned, shook = pl.lit(chains["turned"]), pl.lit(chains["shook"] & ~rows["syn"])
        table = table.with_columns(
            pl.when(turned).then(f"{other}_{name}").otherwise(f"{side}_{name}").alias(f"{side}_{name}")
            for side, other in (("src", "dst"), ("dst", "src"))
            for name in _SIDED
        )
        return derive(table.with_columns(pl.col("src_syn", "dst_syn") | shook, answered=_answered() | turned))


def merged(table: pl.DataFrame) -> pl.DataFrame:
    """One row for the status records of each flow, in the place of its first."""
    goes_on = (
        (pl.col("key") == pl.col("key").shift())
        & (pl.col("src_addr") == pl.col("src_addr").shift())
        & pl.col("label").eq_missing(pl.col("label").shift())
        & pl.col("time").is_between(pl.col("time").shift(), _END.shift() + _IDLE_SECONDS, closed="right")
        # After the close, only the last acknowledgements and resets may follow.
        & ~(_CLOSED.shift() & (pl.col("time") > _END.shift() + 5 * _STREAM_SECONDS))
        & ~(_CLOSED.shift() & pl.col("src_syn").fill_null(False) & ~_is_remnant())
    )
    starts = ~goes_on.fill_null(False)
    age = pl.col("time") - pl.when(starts).then("time").forward_fill()
    counts = [f"{side}{unit}" for side in ("src_", "dst_", "") for unit in ("packets", "bytes")]
    flags = [f"{side}_{flag}" for side in ("src", "dst") for flag in FLAG_BITS]
    flows = (
        table.with_columns(row=pl.int_range(pl.len()), key=_KEY, end=_END, answered=_answered())
        .sort("key", "time", "row")
        .group_by(flow=starts.cum_sum(), part=age // LONGEST_FLOW_SECONDS)
        .agg(
            pl.col([name for name in FLOW_COLUMNS if name not in (*counts, *flags)]).first(),
            *(pl.when(pl.col(name).null_count() == 0).then(pl.sum(name)) for name in counts),
            pl.col(*flags, "answered", "end").max(),
            pl.min("row"),
            records=pl.len(),
        )
    )
    is_timed = (pl.col("records") > 1) & pl.col("duration").is_not_null()
    duration = pl.when(is_timed).then((pl.col("end") - pl.col("time")).round(6)).otherwise("duration")
    return derive(flows.with_columns(duration=duration).sort("row"))


def unfinished() -> pl.Expr:
    """The flows of which more records are likely to come. Probes and single exchanges do not wait."""
    is_open = (
        pl.when(_IS_TCP)
        .then(~_CLOSED & pl.col("state").ne_missing("attempt") & (pl.col("packets") > 1))
        .otherwise(pl.col("duration") >= _STREAM_SECONDS)
    )
    now = pl.col("time").max()
    is_open &= (now < _END + _IDLE_SECONDS) & (now < pl.col("time") + LONGEST_FLOW_SECONDS)
    is_open = is_open.fill_null(False)
    return is_open & (is_open.cum_sum(reverse=True) <= MAX_CONNECTIONS)


def _is_lone_reply() -> pl.Expr:
    """Data from a service's port, whose other direction is in another file. A probe carries no data."""
    return (
        _IS_TCP
        & (pl.col("dst_packets") == 0)
        & (pl.col("src_packets") > 1)
        & (pl.col("src_bytes") > 100 * pl.col("src_packets"))
        # FTP's data connections do start from port 20.
        & pl.col("src_port").is_between(21, 1023)
        & (pl.col("dst_port") >= 1024)
    ).fill_null(False)


def _is_remnant() -> pl.Expr:
    """Too short to be a connection of its own, and no new attempt either."""
    return pl.col("dst_syn").fill_null(False) & (pl.col("packets") <= 2).fill_null(False)


def _answered() -> pl.Expr:
    """What the state shows, for a sensor that does not count each side."""
    state = pl.col("state")
    return ~state.is_in(["one_way", "attempt"])
