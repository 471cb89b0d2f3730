"""Suricata's EVE log. Its `flow` events are the flows, or in a log without any, its `netflow` events."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat, Joining
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    endpoints,
    flags_from_bits,
    flow_table,
    ip_bytes,
    protocol_numbers,
)

_FIELDS = {
    **dict.fromkeys(("event_type", "flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto"), ()),
    **dict.fromkeys(("icmp_type", "icmp_code", "app_proto", "label"), ()),
    "flow": ("start", "end", "pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient", "alerted"),
    "tcp": ("tcp_flags_ts", "tcp_flags_tc"),
}
_WHOLE_NUMBERS = (
    *("src_port", "dest_port", "icmp_type", "icmp_code"),
    *(f"flow.{unit}_{way}" for unit in ("pkts", "bytes") for way in ("toserver", "toclient")),
)
_NAMED_EVENTS = ("alert", "anomaly", "dhcp", "dns", "fileinfo", "http", "netflow", "ssh", "stats", "tls")


def _keep_only(cells: Cells, wanted: str) -> None:
    event = cells.required(cells.text("event_type"))
    for kind in _NAMED_EVENTS:
        if kind != wanted:
            cells.set_aside(event == kind, f"{kind} events")
    cells.set_aside(event != wanted, "other events")


def _convert(cells: Cells) -> pl.DataFrame:
    _keep_only(cells, "flow")
    return _table(
        cells,
        "flow",
        src=(
            cells.count("flow.pkts_toserver"),
            cells.count("flow.bytes_toserver"),
            cells.text("tcp.tcp_flags_ts"),
        ),
        dst=(
            cells.count("flow.pkts_toclient"),
            cells.count("flow.bytes_toclient"),
            cells.text("tcp.tcp_flags_tc"),
        ),
    )


def _convert_netflow(cells: Cells) -> pl.DataFrame:
    _keep_only(cells, "netflow")
    packets, frames = cells.count("netflow.pkts"), cells.count("netflow.bytes")
    cells.set_aside(packets == 0, "directions without traffic")
    flags = cells.text("tcp.tcp_flags")
    return _table(
        cells,
        "netflow",
        src=(packets, frames, flags),
        dst=(packets * 0, frames * 0, flags.str.replace(".+", "0")),
    )


def _table(cells: Cells, event: str, **sides: tuple[pl.Series, pl.Series, pl.Series]) -> pl.DataFrame:
    """Each side has its packets, the bytes of its frames, and its flags."""
    # The event's own timestamp is when the flow was logged, long after it began.
    start = cells.required(cells.time(f"{event}.start"))
    protocol = protocol_numbers(cells.required(cells.text("proto")))
    columns: dict[str, pl.Series] = {}
    for side, (packets, frames, flags) in sides.items():
        columns |= {f"{side}_packets": packets, f"{side}_bytes": ip_bytes(frames, packets, protocol)}
        columns |= flags_from_bits(side, flags.str.to_integer(base=16, strict=False))
    return flow_table(
        time=start,
        flow_id=cells.text("flow_id"),
        **endpoints(cells, "src_ip", "dest_ip"),
        src_port=cells.port("src_port"),
        dst_port=cells.port("dest_port"),
        protocol=protocol,
        icmp_type=cells.count("icmp_type", most=255),
        icmp_code=cells.count("icmp_code", most=255),
        duration=(cells.time(f"{event}.end") - start).round(6).clip(lower_bound=0),
        **columns,
        service=cells.text("app_proto").replace("failed", None),
        alerted=cells.text("flow.alerted").eq_missing("true") if event == "flow" else cells.nothing(),
        label=families(cells.text("label")),
    )


_CURE = "add flow to the types of eve-log in suricata.yaml"
NETFLOW = InputFormat(
    "suricata-netflow",
    FLOW,
    ("netflow",),
    _convert_netflow,
    json_fields=_FIELDS | {"netflow": ("start", "end", "pkts", "bytes"), "tcp": ("tcp_flags",)},
    joining=Joining(),
    cure=_CURE,
)
FORMAT = InputFormat(
    "suricata-eve",
    FLOW,
    ("event_type",),
    _convert,
    json_fields=_FIELDS,
    whole_numbers=_WHOLE_NUMBERS,
    fallback=NETFLOW,
    cure=_CURE,
)
