"""Zeek's conn.log: tab-separated, JSON lines, or converted to CSV."""

from dataclasses import replace
from functools import lru_cache

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells, each_word
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    FLAG_BITS,
    ICMP,
    ICMPV6,
    endpoints,
    flags_from_bits,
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
# The history's letters for each flag, the originator's in upper case. H is SYN with ACK, I is FIN with RST,
# and Q is SYN with FIN or RST, taken here for the former, which scanners send.
_LETTERS = {"syn": "SHQ", "fin": "FIQ", "rst": "RI"}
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
    if state.has_nulls():
        cells.set_aside(state.is_null() & (cells.text("_path") != "conn"), "records of other Zeek logs")
    time = cells.required(cells.time("ts"))
    hosts = endpoints(cells, "id.orig_h", "id.resp_h")
    src_port, dst_port = cells.port("id.orig_p"), cells.port("id.resp_p")
    protocol = protocol_numbers(cells.required(cells.text("proto")))
    if protocol.has_nulls():
        protocol = protocol.fill_null(protocol_numbers(cells.text("ip_proto")))
    cells.required(state)
    if (protocol == ICMP).any():
        is_v6 = (protocol == ICMP) & hosts["src_addr"].str.contains(":", literal=True)
        protocol = protocol.set(is_v6.fill_null(False), ICMPV6)
    is_icmp = protocol.is_in(list(_PAIRED_TYPES)).fill_null(False)
    code = dst_port
    for number, types in _PAIRED_TYPES.items() if is_icmp.any() else ():
        code = code.set(((protocol == number) & src_port.is_in(types)).fill_null(False), 0)
    sides = {
        **hosts,
        "src_port": src_port,
        "dst_port": dst_port,
        "src_packets": cells.count("orig_pkts"),
        "dst_packets": cells.count("resp_pkts"),
        "src_bytes": cells.count("orig_ip_bytes"),
        "dst_bytes": cells.count("resp_ip_bytes"),
        **_flags(cells.text("history"), state),
    }
    # Zeek names a silent host as the originator if the packets look like replies. Other sensors do not.
    turned = ((sides["src_packets"] == 0) & (sides["dst_packets"] > 0) & ~is_icmp).fill_null(False)
    if turned.any():
        other = {"src": "dst", "dst": "src"}
        sides = {name: sides[other[name[:3]] + name[3:]].zip_with(turned, sides[name]) for name in sides}
    duration = cells.amount("duration")
    return flow_table(
        time=time,
        flow_id=cells.text("uid"),
        **sides,
        protocol=protocol,
        icmp_type=src_port,
        icmp_code=code,
        # Zeek leaves the duration unset when it is zero.
        duration=duration.fill_null(0.0) if cells.has("duration") else duration,
        service=cells.text("service"),
        label=families(cells.text("label"), cells.text("detailedlabel")),
    )


def _flags(history: pl.Series, state: pl.Series) -> dict[str, pl.Series]:
    bits = each_word(history, _flag_bits, pl.Int32())
    if bits.has_nulls():
        bits = bits.fill_null(each_word(state, lambda word: _flag_bits(_HISTORIES.get(word, "")), pl.Int32()))
    return flags_from_bits("src", bits) | flags_from_bits("dst", bits // 256)


@lru_cache(maxsize=8192)
def _flag_bits(history: str) -> int:
    """The originator's flags in the low byte, and the responder's in the next."""
    return sum(
        FLAG_BITS[flag] << shift
        for flag, upper in _LETTERS.items()
        for letters, shift in ((upper, 0), (upper.lower(), 8))
        if any(letter in history for letter in letters)
    )


TSV = InputFormat(
    "zeek-tsv",
    FLOW,
    ("ts", "id.orig_h", "id.resp_h", "proto", "conn_state"),
    _convert,
    only_columns=(*_FIELDS, "_path"),
    whole_numbers=("id.orig_p", "id.resp_p", "orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
)
CSV = replace(TSV, name="zeek-csv")
JSON = replace(TSV, name="zeek-json", json_fields=dict.fromkeys((*_FIELDS, "_path"), ()))
