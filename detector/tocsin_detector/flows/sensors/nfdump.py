"""`nfdump -o csv`, in its long layout and its later short one. Each record is one direction of a flow."""

from dataclasses import replace

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    ICMP,
    ICMPV6,
    flags_from_letters,
    flow_table,
    protocol_numbers,
)


def _convert(cells: Cells) -> pl.DataFrame:
    protocol = protocol_numbers(cells.required(cells.text("pr", "proto")))
    # For ICMP the destination port is type * 256 + code, which some versions print as "type.code".
    dotted = cells.text("dp", "dstPort").str.extract_groups(r"^(\d{1,3})\.(\d{1,3})$").struct.unnest()
    kind, code = (part.cast(pl.Int64) for part in dotted)
    is_dotted = (protocol.is_in([ICMP, ICMPV6]) & kind.is_not_null()).fill_null(False)
    port = cells.count("dp", "dstPort", most=65535, except_rows=is_dotted)
    flags = cells.text("flg", "flags")
    replies = cells.count("opkt").fill_null(0)
    # A record that nfdump has paired itself holds both sides' flags in one field.
    flags = flags.set(replies > 0, None)
    return flow_table(
        time=cells.required(cells.time("ts", "firstSeen", dated=True)),
        src_addr=cells.required(cells.address("sa", "srcAddr")),
        dst_addr=cells.required(cells.address("da", "dstAddr")),
        src_port=cells.port("sp", "srcPort"),
        dst_port=port,
        protocol=protocol,
        icmp_type=(port // 256).fill_null(kind),
        icmp_code=(port % 256).fill_null(code),
        duration=cells.amount("td", "duration"),
        src_packets=cells.count("ipkt", "packets"),
        dst_packets=replies,
        src_bytes=cells.count("ibyt", "bytes"),
        dst_bytes=cells.count("obyt").fill_null(0),
        **flags_from_letters("src", flags),
        **flags_from_letters("dst", flags.str.slice(0, 0)),
        label=families(cells.text("label")),
    )


LONG = InputFormat(
    "nfdump-csv",
    FLOW,
    ("ts", "sa", "da", "sp", "dp", "pr", "ipkt", "ibyt"),
    _convert,
    footer=("Summary", 2),
    one_way=True,
)
SHORT = replace(
    LONG, signature=("firstSeen", "proto", "srcAddr", "srcPort", "dstAddr", "dstPort", "packets", "bytes")
)
