"""Suricata's EVE log. Only its `flow` events are flows."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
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


def _convert(cells: Cells) -> pl.DataFrame:
    event = cells.required(cells.text("event_type"))
    for kind in _NAMED_EVENTS:
        cells.set_aside(event == kind, f"{kind} events")
    cells.set_aside(event != "flow", "other events")
    # The event's own timestamp is when the flow was logged, long after it began.
    start = cells.required(cells.time("flow.start"))
    protocol = protocol_numbers(cells.required(cells.text("proto")))
    columns = {}
    for side, counter, flags in (("src", "toserver", "ts"), ("dst", "toclient", "tc")):
        packets = columns[f"{side}_packets"] = cells.count(f"flow.pkts_{counter}")
        columns[f"{side}_bytes"] = ip_bytes(cells.count(f"flow.bytes_{counter}"), packets, protocol)
        bits = cells.text(f"tcp.tcp_flags_{flags}").str.to_integer(base=16, strict=False)
        columns |= flags_from_bits(side, bits)
    return flow_table(
        time=start,
        flow_id=cells.text("flow_id"),
        **endpoints(cells, "src_ip", "dest_ip"),
        src_port=cells.port("src_port"),
        dst_port=cells.port("dest_port"),
        protocol=protocol,
        icmp_type=cells.count("icmp_type", most=255),
        icmp_code=cells.count("icmp_code", most=255),
        duration=(cells.time("flow.end") - start).round(6).clip(lower_bound=0),
        **columns,
        service=cells.text("app_proto").replace("failed", None),
        alerted=cells.text("flow.alerted").eq_missing("true"),
        label=families(cells.text("label")),
    )


FORMAT = InputFormat(
    "suricata-eve", FLOW, ("event_type",), _convert, json_fields=_FIELDS, whole_numbers=_WHOLE_NUMBERS
)
