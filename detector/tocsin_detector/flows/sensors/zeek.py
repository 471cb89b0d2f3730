"""Zeek's conn.log: tab-separated, JSON lines, or converted to CSV."""

from dataclasses import replace

import polars as pl

from tocsin_detector.flows.cells import Cells
from tocsin_detector.flows.families import families
from tocsin_detector.flows.formats import Format
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    ICMP,
    ICMPV6,
    derive,
    endpoints,
    flow_table,
    protocol_numbers,
)

_FIELDS = (
    *("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "ip_proto", "service"),
    *("duration", "conn_state", "history", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
    *("label", "detailedlabel"),
)
# For these ICMP types, Zeek's responder port is the type of the counterpart, not the code.
_PAIRED_TYPES = {
    ICMP: [0, 8, 9, 10, 13, 14, 15, 16, 17, 18],
    ICMPV6: [128, 129, 130, 131, 133, 134, 135, 136, 139, 140, 144, 145],
}
# The history's letters for each flag: upper case is the originator, and H is a SYN with ACK.
_LETTERS = {"syn": "SH", "fin": "FI", "rst": "RI"}
# The history that each conn_state implies, for logs that leave the history out.
_HISTORIES = {
    "S0": "S",
    "S1": "Sh",
    "SF": "ShFf",
    "REJ": "Sr",
    "S2": "ShF",
    "S3": "Shf",
    "RSTO": "ShR",
    "RSTR": "Shr",
    "RSTOS0": "SR",
    "RSTRH": "hr",
    "SH": "SF",
    "SHR": "hf",
    "OTH": "",
}


def _convert(cells: Cells) -> pl.DataFrame:
    state = cells.text("conn_state")
    cells.set_aside(state.is_null() & (cells.text("_path") != "conn"), "records of other Zeek logs")
    time = cells.required(cells.time("ts"))
    hosts = endpoints(cells, "id.orig_h", "id.resp_h")
    src_port, dst_port = cells.port("id.orig_p"), cells.port("id.resp_p")
    protocol = protocol_numbers(cells.required(cells.text("proto")))
    protocol = protocol.fill_null(protocol_numbers(cells.text("ip_proto")))
    cells.required(state)
    code = dst_port
    if (protocol == ICMP).any():
        is_v6 = (protocol == ICMP) & hosts["src_addr"].str.contains(":", literal=True)
        protocol = protocol.set(is_v6.fill_null(False), ICMPV6)
    for number, types in _PAIRED_TYPES.items():
        code = code.set(((protocol == number) & src_port.is_in(types)).fill_null(False), 0)
    history = cells.text("history")
    if history.has_nulls():
        history = history.fill_null(state.replace_strict(_HISTORIES, default=None, return_dtype=pl.String))
    table = flow_table(
        time=time,
        flow_id=cells.text("uid"),
        **hosts,
        src_port=src_port,
        dst_port=dst_port,
        protocol=protocol,
        icmp_type=src_port,
        icmp_code=code,
        # Zeek leaves the duration unset when it is zero.
        duration=cells.amount("duration").fill_null(0.0)
        if cells.has("duration")
        else cells.amount("duration"),
        src_packets=cells.count("orig_pkts"),
        dst_packets=cells.count("resp_pkts"),
        src_bytes=cells.count("orig_ip_bytes"),
        dst_bytes=cells.count("resp_ip_bytes"),
        **{f"src_{flag}": history.str.contains(f"[{letters}]") for flag, letters in _LETTERS.items()},
        **{f"dst_{flag}": history.str.contains(f"[{letters.lower()}]") for flag, letters in _LETTERS.items()},
        service=cells.text("service"),
        label=families(cells.text("label"), cells.text("detailedlabel")),
    )
    return _sender_first(table)


def _sender_first(table: pl.DataFrame) -> pl.DataFrame:
    """Zeek names a silent host as the originator if the packets look like replies. Other sensors do not."""
    flipped = (table["src_packets"] == 0) & (table["dst_packets"] > 0) & (table["transport"] != "icmp")
    if not flipped.any():
        return table
    flipped = flipped.fill_null(False)
    return derive(
        table.with_columns(
            table[f"{other}_{name}"].zip_with(flipped, table[f"{side}_{name}"]).alias(f"{side}_{name}")
            for side, other in (("src", "dst"), ("dst", "src"))
            for name in ("addr", "port", "packets", "bytes", *_LETTERS)
        )
    )


TSV = Format("zeek-tsv", FLOW, ("ts", "id.orig_h", "id.resp_h", "proto", "conn_state"), _convert)
CSV = replace(TSV, name="zeek-csv")
JSON = replace(TSV, name="zeek-json", json_fields=dict.fromkeys((*_FIELDS, "_path"), ()))
