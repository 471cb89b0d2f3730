"""Amazon VPC flow logs, in the default format or a custom one. Each record is one direction of a flow."""

from collections.abc import Sequence

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat, Joining
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import flags_from_bits, flow_table, protocol_numbers
from tocsin_detector.flows.sensors.pairing import connection

_DEFAULT_FIELDS = """version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes
    start end action log-status"""


def _convert(cells: Cells) -> pl.DataFrame:
    status = cells.text("log-status")
    cells.reject(status == "SKIPDATA", "AWS left out some of an interval's records")
    # Behind a NAT gateway or a secondary address, only the packet's own addresses are the hosts'.
    hosts = {
        f"{side}_addr": cells.address(f"pkt-{side}addr").fill_null(cells.address(f"{side}addr"))
        for side in ("src", "dst")
    }
    protocol = cells.text("protocol")
    cells.set_aside(protocol.is_null() & hosts["src_addr"].is_null(), "records without traffic")
    start = cells.required(cells.time("start"))
    packets, size, flags = cells.count("packets"), cells.count("bytes"), cells.count("tcp-flags")
    table = flow_table(
        time=start,
        **{name: cells.required(column.alias(name.replace("_", ""))) for name, column in hosts.items()},
        src_port=cells.port("srcport"),
        dst_port=cells.port("dstport"),
        protocol=protocol_numbers(cells.required(protocol)),
        duration=(cells.time("end") - start).clip(lower_bound=0),
        src_packets=packets,
        dst_packets=packets * 0,
        src_bytes=size,
        dst_bytes=size * 0,
        **flags_from_bits("src", flags),
        **flags_from_bits("dst", flags * 0),
        label=families(cells.text("label")),
    )
    interface = cells.text("interface-id")
    if interface.n_unique() > 1:
        # Both ends of a flow inside the VPC log it.
        seen = table.select(key=connection(), interface=interface.hash(), way=pl.col("src_addr"))
        is_copy = seen.select(pl.col("interface") != pl.first("interface").over("key", "way")).to_series()
        cells.set_aside(is_copy, "copies from a second interface")
    return table


def _default_format(row: Sequence[str]) -> Sequence[str] | None:
    """CloudWatch keeps no header, and its export puts a time before each record."""
    names = _DEFAULT_FIELDS.split()
    if len(row) - len(names) in (0, 1) and row[-12].startswith("eni-") and row[-14] == "2":
        return ["exported", *names][-len(row) :]
    return None


FORMAT = InputFormat(
    "aws-vpc",
    FLOW,
    (("srcaddr", "pkt-srcaddr"), ("dstaddr", "pkt-dstaddr"), "protocol", "start"),
    _convert,
    headerless=_default_format,
    # A record's times are those of its aggregation interval, give or take a minute.
    joining=Joining(gap_seconds=60, exact_times=False),
    cure="give the flow log a custom format with the default fields and tcp-flags",
)
