"""NetFlow v2: nProbe's two-way records, as in the University of Queensland's data sets."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import flags_from_bits, flow_table


def _convert(cells: Cells) -> pl.DataFrame:
    icmp = cells.port("ICMP_TYPE")
    # FLOW_DURATION_MILLISECONDS is mostly zero or wrapped round, so only a start and an end are believed.
    start, end = cells.amount("FLOW_START_MILLISECONDS"), cells.amount("FLOW_END_MILLISECONDS")
    return flow_table(
        time=cells.time("FLOW_START_MILLISECONDS"),
        src_addr=cells.address("IPV4_SRC_ADDR"),
        dst_addr=cells.address("IPV4_DST_ADDR"),
        src_port=cells.port("L4_SRC_PORT"),
        dst_port=cells.port("L4_DST_PORT"),
        protocol=cells.required(cells.count("PROTOCOL", most=255)),
        icmp_type=icmp // 256,
        icmp_code=icmp % 256,
        duration=((end - start) / 1000).clip(lower_bound=0),
        src_packets=cells.count("IN_PKTS"),
        dst_packets=cells.count("OUT_PKTS"),
        src_bytes=cells.count("IN_BYTES"),
        dst_bytes=cells.count("OUT_BYTES"),
        **flags_from_bits("src", cells.count("CLIENT_TCP_FLAGS")),
        **flags_from_bits("dst", cells.count("SERVER_TCP_FLAGS")),
        label=families(cells.text("Label", "Attack"), cells.text("Attack")),
    )


FORMAT = InputFormat(
    "netflow-v2",
    FLOW,
    ("L4_SRC_PORT", "L4_DST_PORT", "PROTOCOL", "IN_BYTES", "IN_PKTS", "OUT_BYTES", "OUT_PKTS"),
    _convert,
    cure="have nProbe export both addresses, FLOW_START_MILLISECONDS, FLOW_END_MILLISECONDS and TCP flags",
)
