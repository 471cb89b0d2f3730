"""Zeek's conn.log: tab-separated, JSON lines, or converted to CSV."""

from collections.abc import Mapping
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
    TCP,
    endpoints,
    flags_from_bits,
    flow_table,
    protocol_numbers,
)
from tocsin_detector.flows.sensors.zeek_logs import INTERIM, INTERIM_RECORDS, OTHER_RECORDS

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


_FULL_SEGMENT = 1460


def is_record(record: Mapping[str, object]) -> bool:
    """Whether a JSON object is from any of Zeek's logs, which may share a stream with conn records."""
    return "ts" in record and ("_path" in record or "uid" in record)


def _convert(cells: Cells) -> pl.DataFrame:
    state, path = cells.text("conn_state"), cells.text("_path")
    if path.count():
        cells.set_aside(path.is_in(INTERIM), INTERIM_RECORDS)
    if state.has_nulls():
        is_conn = (path == "conn").fill_null(cells.text("orig_pkts").is_not_null())
        cells.set_aside(state.is_null() & ~is_conn, OTHER_RECORDS)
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
    history = cells.text("history")
    sides = {**hosts, "src_port": src_port, "dst_port": dst_port, **_flags(history, state)}
    for side, name in (("src", "orig"), ("dst", "resp")):
        packets = sides[f"{side}_packets"] = cells.count(f"{name}_pkts")
        size = cells.count(f"{name}_ip_bytes")
        sides[f"{side}_bytes"] = (
            size if size.count() else _from_payload(cells, name, packets, protocol, state)
        )
    sides = _mend_one_sided(sides, history, is_icmp)
    duration = cells.duration("duration")
    return flow_table(
        time=time,
        flow_id=cells.text("uid"),
        **sides,
        protocol=protocol,
        icmp_type=src_port,
        icmp_code=code,
        # Zeek leaves the duration unset when it is zero.
        duration=duration.fill_null(0.0) if cells.has("duration") else duration,
        **({} if sides["dst_packets"].count() else {"answered": (state != "S0").set(is_icmp, None)}),
        service=cells.text("service"),
        label=families(cells.text("label"), cells.text("detailedlabel")),
    )


def _from_payload(
    cells: Cells, side: str, packets: pl.Series, protocol: pl.Series, state: pl.Series
) -> pl.Series:
    """Estimates IP bytes for a log that was cut down to the bytes of payload."""
    payload = cells.count(f"{side}_bytes")
    if not payload.count():
        return payload
    # Zeek leaves the payload unset when the flow has no duration.
    sent, is_tcp, ending = pl.lit(payload).fill_null(0), pl.lit(protocol) == TCP, pl.lit(state)
    bare = pl.when(~is_tcp).then(0).when(ending.is_in(["S0", "REJ"])).then(1).otherwise(3)
    fewest = ((sent + _FULL_SEGMENT - 1) // _FULL_SEGMENT + bare).clip(lower_bound=int(side == "orig"))
    if side == "resp":
        fewest = pl.when(ending == "S0").then(0).otherwise(fewest)
    return pl.select(
        sent + pl.lit(packets).fill_null(fewest) * pl.when(is_tcp).then(40).otherwise(28)
    ).to_series()


def _mend_one_sided(
    sides: dict[str, pl.Series], history: pl.Series, is_icmp: pl.Series
) -> dict[str, pl.Series]:
    """Zeek names a silent host as the originator if the packets look like replies.

    That is right if it missed the host's packets, as when checksums are offloaded. It is wrong for what
    nobody asked for, such as a reflected flood or a probe from port 80, which other sensors give to its sender.
    """
    silent = ((sides["src_packets"] == 0) & (sides["dst_packets"] > 0) & ~is_icmp).fill_null(False)
    unheard = (sides["dst_packets"] == 0) & (sides["src_packets"] > 2)
    if unheard.any():
        # Only the answer to a SYN brings on an acknowledgement and then data or a close.
        rows = unheard.arg_true()
        shook = rows.filter(history.gather(rows).str.contains("S.*A.*[DF]"))
        sides["dst_syn"] = sides["dst_syn"].scatter(shook, True)
    if not silent.any():
        return sides
    # A SYN-ACK that the connection went on from, or a packet of the originator's with a bad checksum.
    missed = silent & history.str.contains("h.*[adf]|C").fill_null(False)
    heard = (sides["src_packets"] > 0) & sides["src_syn"] & sides["dst_syn"]
    hosts = pl.DataFrame({"host": sides["src_addr"], "missed": missed, "heard": heard})
    missed |= silent & hosts.select((pl.sum("missed") > pl.sum("heard")).over("host")).to_series()
    sides["src_syn"] = sides["src_syn"] | (
        missed & (sides["dst_syn"] | history.str.contains(r"^\^?C?r$"))
    ).fill_null(False)
    other, turned = {"src": "dst", "dst": "src"}, silent & ~missed
    return {name: sides[other[name[:3]] + name[3:]].zip_with(turned, sides[name]) for name in sides}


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
    cure="keep conn.log's own columns, above all duration, history, *_pkts and *_ip_bytes",
)
CSV = replace(TSV, name="zeek-csv")
JSON = replace(
    TSV, name="zeek-json", json_fields=dict.fromkeys((*_FIELDS, "_path", "orig_bytes", "resp_bytes"), ())
)
