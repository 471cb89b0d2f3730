"""What nfdump prints, in any layout. A record is one direction of a flow, unless it counts both."""

import re
import socket
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells, each_word
from tocsin_detector.flows.parsing.formats import InputFormat, Joining
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    FLAG_BITS,
    ICMP,
    ICMPV6,
    flags_from_bits,
    flags_from_letters,
    flow_table,
    protocol_numbers,
)

CURE = "export it with 'nfdump -o csv', or from 1.7.5 on -o 'csv:%ts,%td,%pr,%sa,%sp,%da,%dp,%flg,%pkt,%byt'"
# Each column's names: in the long CSV layout, the later ones, the text layouts, and JSON.
_START = ("ts", "firstSeen", "Date first seen", "Date first seen (raw)", "Date flow start", "Event time")
_END = ("te", "lastSeen", "Date last seen", "Date last seen (raw)", "Date flow end")
_PROTOCOL = ("pr", "proto")
_SOURCE, _DESTINATION = ("sa", "srcAddr", "Src IP Addr"), ("da", "dstAddr", "Dst IP Addr")
_SOURCE_PORT, _DESTINATION_PORT = ("sp", "srcPort", "Src Pt"), ("dp", "dstPort", "Dst Pt")
_PACKETS, _BYTES = ("ipkt", "inPackets", "In Pkt", "packets"), ("ibyt", "inBytes", "In Byte", "bytes")
_PACKETS_BACK, _BYTES_BACK = ("opkt", "outPackets", "Out Pkt"), ("obyt", "outBytes", "Out Byte")
_FLAGS = ("flg", "flags", "tcp_flags")
_JSON_NAMES = {
    "ts": ("first", "t_first"),
    "te": ("last", "t_last"),
    "sa": ("src4_addr", "src6_addr"),
    "da": ("dst4_addr", "dst6_addr"),
}
_JSON_FIELDS = """proto src_port dst_port icmp_type icmp_code tcp_flags in_packets in_bytes out_packets out_bytes
    event label"""
_CSV_COLUMNS = "ts te td sa da sp dp pr flg fwd stos ipkt ibyt opkt obyt"
_LONGEST_BARE_SEGMENT = 60


def _convert(cells: Cells) -> pl.DataFrame:
    protocol = protocol_numbers(cells.required(cells.text(*_PROTOCOL)))
    start = cells.required(cells.time(*_START, dated=True))
    if cells.has("Event time") and not cells.has("Date first seen"):
        cells.reject(start < 86_400, "the record has no time in this layout; use 'nfdump -o csv'")
    for names in (_SOURCE, _DESTINATION):
        cells.reject(cells.text(*names).str.contains("..", literal=True), "an address is shortened; add -6")
    duration = cells.duration("td", "duration")
    if duration.has_nulls():
        duration = duration.fill_null((cells.time(*_END) - start).round(6).clip(lower_bound=0))
    # For ICMP the destination port is type * 256 + code, which some versions print as "type.code".
    dotted = cells.text(*_DESTINATION_PORT).str.extract_groups(r"^(\d{1,3})\.(\d{1,3})$").struct.unnest()
    kind, code = (part.cast(pl.Int64) for part in dotted)
    is_dotted = (protocol.is_in([ICMP, ICMPV6]) & kind.is_not_null()).fill_null(False)
    port = cells.count(*_DESTINATION_PORT, most=65535, except_rows=is_dotted)
    counts = _counts(cells, duration)
    return flow_table(
        time=start,
        src_addr=cells.required(cells.address(*_SOURCE)),
        dst_addr=cells.required(cells.address(*_DESTINATION)),
        src_port=cells.port(*_SOURCE_PORT),
        dst_port=port,
        protocol=protocol,
        icmp_type=cells.count("icmpType", "ICMP-T", most=255).fill_null(port // 256).fill_null(kind),
        icmp_code=cells.count("icmpCode", "ICMP-C", most=255).fill_null(port % 256).fill_null(code),
        duration=duration,
        **counts,
        **_flags(cells.text(*_FLAGS), counts),
        label=families(cells.text("label").replace("<none>", None)),
    )


def _counts(cells: Cells, duration: pl.Series) -> dict[str, pl.Series]:
    """Cisco's firewalls count bytes alone, and also report events that carry no traffic."""
    packets, size = cells.count(*_PACKETS), cells.count(*_BYTES)
    packets_back, size_back = cells.count(*_PACKETS_BACK).fill_null(0), cells.count(*_BYTES_BACK).fill_null(0)
    uncounted = packets.fill_null(0) + packets_back == 0
    event = cells.text("event", "evt").str.to_uppercase()
    # A connection that was denied, or timed out in silence, is still a flow.
    ended = event.is_in(["DELETE", "DENIED", "2", "3"]).fill_null(False) | (duration > 0).fill_null(False)
    cells.set_aside(uncounted & (size + size_back == 0) & ~ended, "firewall events without traffic")
    return {
        "src_packets": packets.set(uncounted, None),
        "dst_packets": packets_back.set(uncounted, None),
        "src_bytes": size,
        "dst_bytes": size_back.set(size.is_null(), None),
    }


def _flags(text: pl.Series, counts: dict[str, pl.Series]) -> dict[str, pl.Series]:
    # A record of both directions holds both sides' flags in one field.
    unknown = (counts["dst_packets"] > 0) | (counts["dst_bytes"] > 0)
    # Only a probe has no flag at all. Anything larger comes from an exporter that leaves them out.
    is_probe = (counts["src_bytes"] <= _LONGEST_BARE_SEGMENT * counts["src_packets"]).fill_null(False)
    unknown |= text.str.contains(r"^(\.+|0)$") & ~is_probe
    text = text.set(unknown.fill_null(False), None)
    # Older versions print a number when ECN's flags are set.
    hexadecimal = text.str.extract("^0x([0-9a-fA-F]{1,4})$").str.to_integer(base=16)
    numbers = flags_from_bits("src", text.cast(pl.Int64, strict=False).fill_null(hexadecimal))
    sent = {name: numbers[name].fill_null(flag) for name, flag in flags_from_letters("src", text).items()}
    return sent | {f"dst_{flag}": text.str.len_bytes() < 0 for flag in FLAG_BITS}


def _convert_json(cells: Cells) -> pl.DataFrame:
    for name, (first, second) in _JSON_NAMES.items():
        cells.put(name, cells.text(first).fill_null(cells.text(second)))
    return _convert(cells)


def _convert_pipe(cells: Cells) -> pl.DataFrame:
    """An address is four 32-bit numbers, and up to 1.6 a time is two."""
    for name in ("sa", "da"):
        words = pl.DataFrame([cells.text("af"), *(cells.text(f"{name}{index}") for index in range(4))])
        joined = words.select(pl.concat_str(pl.all(), separator=" ")).to_series()
        cells.put(name, each_word(joined, _piped_address, pl.String()))
    for name in ("ts", "te") if cells.has("tsm") else ():
        cells.put(name, (cells.count(name) + cells.count(f"{name}m") / 1000).cast(pl.String))
    return _convert(cells)


def _piped_address(text: str) -> str:
    family, *words = text.split(" ")
    try:
        packed = b"".join(int(word).to_bytes(4) for word in words)
        if family == "2":
            return socket.inet_ntop(socket.AF_INET, packed[12:])
        return socket.inet_ntop(socket.AF_INET6, packed)
    except (ValueError, OverflowError):
        return text


def _quiet_csv(row: Sequence[str]) -> Sequence[str] | None:
    """What `-q` leaves of the long layout."""
    if len(row) == 48 and all(re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+", cell) for cell in row[:2]):
        names = _CSV_COLUMNS.split()
        return [*names, *(f"column{index}" for index in range(len(names), len(row)))]
    return None


def _pipe(row: Sequence[str]) -> Sequence[str] | None:
    if len(row) in (22, 24) and row[0] in ("2", "10", "28", "30") and all(map(str.isdigit, row)):
        times = "ts te" if len(row) == 22 else "ts tsm te tem"
        names = f"af {times} pr sa0 sa1 sa2 sa3 sp da0 da1 da2 da3 dp sas das in out flg stos ipkt ibyt"
        return names.split() if len(row[1]) >= 10 else None
    return None


CSV = InputFormat(
    "nfdump-csv",
    FLOW,
    (_START, _PROTOCOL, _SOURCE, _DESTINATION),
    _convert,
    headerless=_quiet_csv,
    footer=("Summary", 2),
    remarks=("No matching flows", "No matched flows", "Time window:", "Total flows", "Total records", "Sys:"),
    joining=Joining(),
    cure=CURE,
)
TEXT = replace(CSV, name="nfdump-text")
PIPE = replace(
    CSV, name="nfdump-pipe", signature=("af", "sa0", "da0"), convert=_convert_pipe, headerless=_pipe
)
JSON = replace(
    CSV,
    name="nfdump-json",
    signature=(_JSON_NAMES["ts"], "proto", _JSON_NAMES["sa"], _JSON_NAMES["da"]),
    convert=_convert_json,
    json_fields=dict.fromkeys(
        [*(name for names in _JSON_NAMES.values() for name in names), *_JSON_FIELDS.split()], ()
    ),
)
