"""The last step of every sensor's reader: whatever is derived is derived here, in one way."""

import polars as pl

from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.parsing.cells import Cells, each_word

ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
ECHO_REPLIES = {ICMP: (8, 0), ICMPV6: (128, 129)}
"""The types of an echo request and of its reply."""
FLAG_BITS = {"fin": 0x01, "syn": 0x02, "rst": 0x04}
LONGEST_FLOW_SECONDS = 1800
"""A flow that Tocsin puts together is cut here, so that it can be judged while it lasts."""
# IANA's keywords, and the sensors' own spellings of them.
_PROTOCOLS = {
    "icmp": ICMP,
    "igmp": 2,
    "ipip": 4,
    "tcp": TCP,
    "egp": 8,
    "udp": UDP,
    "ipv6": 41,
    "rsvp": 46,
    "gre": 47,
    "esp": 50,
    "ah": 51,
    "ipv6-icmp": ICMPV6,
    "icmp6": ICMPV6,
    "icmpv6": ICMPV6,
    "eigrp": 88,
    "ospf": 89,
    "pim": 103,
    "vrrp": 112,
    "l2tp": 115,
    "sctp": SCTP,
    # Argus names some UDP flows after what they carry.
    "rtp": UDP,
    "rtcp": UDP,
    "udt": UDP,
    **{str(number): number for number in range(256)},
    **{f"{number}.0": number for number in range(256)},
    **{f"{number:03}": number for number in range(100)},
}
_ETHERNET_HEADER = 14
_SHORTEST_FRAME = 60


def protocol_numbers(names: pl.Series) -> pl.Series:
    return each_word(names, lambda name: _PROTOCOLS.get(name.lower()), pl.Int32())


def endpoints(cells: Cells, source: str, destination: str) -> dict[str, pl.Series]:
    return {
        "src_addr": cells.required(cells.address(source)),
        "dst_addr": cells.required(cells.address(destination)),
    }


def flags_from_bits(side: str, bits: pl.Series) -> dict[str, pl.Series]:
    return {f"{side}_{flag}": (bits & bit) != 0 for flag, bit in FLAG_BITS.items()}


def flags_from_letters(side: str, letters: pl.Series) -> dict[str, pl.Series]:
    return {f"{side}_{flag}": letters.str.contains(flag[0].upper(), literal=True) for flag in FLAG_BITS}


def ip_bytes(frame_bytes: pl.Series, packets: pl.Series, protocol: pl.Series) -> pl.Series:
    """Estimates IP bytes from a count of Ethernet frames' bytes.

    TCP frames that are all of the least size are taken for bare 40-byte segments, padded. A count too
    small to include Ethernet's header comes from a link without one, and is left as it is.
    """
    frames, count, is_tcp = pl.lit(frame_bytes), pl.lit(packets), pl.lit(protocol) == TCP
    stripped = frames - _ETHERNET_HEADER * count
    return pl.select(
        pl.when(is_tcp & (frames == _SHORTEST_FRAME * count))
        .then(40 * count)
        .when(stripped < count * pl.when(is_tcp).then(40).otherwise(28))
        .then(frames)
        .otherwise(stripped)
    ).to_series()


def flow_table(**columns: pl.Series) -> pl.DataFrame:
    """Completes a sensor's columns to the flow schema.

    An extra column, `answered`, can stand in for the packets of each side in working out the state.
    """
    absent = [pl.lit(None, dtype).alias(name) for name, dtype in FLOW_COLUMNS.items() if name not in columns]
    return derive(pl.DataFrame(columns).with_columns(absent))


def derive(table: pl.DataFrame) -> pl.DataFrame:
    protocol = pl.col("protocol")
    is_icmp = protocol.is_in([ICMP, ICMPV6])
    kinds = FLOW_COLUMNS["transport"]
    transport = (
        pl.when(protocol == TCP)
        .then(pl.lit("tcp", kinds))
        .when(protocol == UDP)
        .then(pl.lit("udp", kinds))
        .when(is_icmp)
        .then(pl.lit("icmp", kinds))
        .otherwise(pl.lit("other", kinds))
    )
    only = {
        **dict.fromkeys(("src_port", "dst_port"), protocol.is_in([TCP, UDP, SCTP])),
        **dict.fromkeys(("icmp_type", "icmp_code"), is_icmp),
        **{f"{side}_{flag}": protocol == TCP for side in ("src", "dst") for flag in FLAG_BITS},
    }
    return (
        table.lazy()
        .with_columns(
            *(pl.when(applies).then(pl.col(name)).alias(name) for name, applies in only.items()),
            transport=transport,
            state=_state(pl.col("answered") if "answered" in table.columns else pl.lit(None)),
            packets=pl.coalesce(pl.col("src_packets") + pl.col("dst_packets"), "packets"),
            bytes=pl.coalesce(pl.col("src_bytes") + pl.col("dst_bytes"), "bytes"),
        )
        .select(pl.col(name).cast(dtype) for name, dtype in FLOW_COLUMNS.items())
        .collect(engine="in-memory")
    )


def _state(answered: pl.Expr) -> pl.Expr:
    answered = pl.coalesce(pl.col("dst_packets") > 0, pl.col("dst_bytes") > 0, answered)
    src_syn, dst_syn = pl.col("src_syn"), pl.col("dst_syn")
    is_tcp = pl.col("protocol").eq_missing(TCP)
    rules = {
        "one_way": ~is_tcp & ~answered,
        "two_way": ~is_tcp & answered,
        "reset": src_syn & dst_syn & (pl.col("src_rst") | pl.col("dst_rst")),
        "closed": src_syn & dst_syn & (pl.col("src_fin") | pl.col("dst_fin")),
        "established": src_syn & dst_syn,
        "rejected": src_syn & pl.col("dst_rst"),
        "attempt": src_syn & ~answered.fill_null(False),
        "partial": src_syn.is_not_null(),
    }
    return pl.coalesce(
        pl.when(holds if state.endswith("_way") else is_tcp & holds).then(
            pl.lit(state, FLOW_COLUMNS["state"])
        )
        for state, holds in rules.items()
    )
