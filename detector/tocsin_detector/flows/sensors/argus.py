"""Argus flows as `ra` prints them: the binetflow files of CTU-13 and its relatives."""

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import BENIGN, FLOW
from tocsin_detector.flows.sensors.neutral import (
    ICMP,
    endpoints,
    flags_from_letters,
    flow_table,
    ip_bytes,
    protocol_numbers,
)

# Without `-Z b`, ra prints one word in place of each side's flags. These are the flags that it implies;
# which side ended the connection is not known, so that is put down to the source.
_IMPLIED_FLAGS = {"INT": "S_", "REQ": "S_", "ACC": "S_S", "CON": "S_S", "FIN": "SF_SF", "CLO": "SF_SF"}


def _convert(cells: Cells) -> pl.DataFrame:
    name = cells.required(cells.text("Proto"))
    cells.set_aside(name == "man", "management records")
    protocol = protocol_numbers(name)
    src_port, dst_port = cells.port("Sport"), cells.port("Dport")
    packets, frames = cells.count("TotPkts"), cells.count("TotBytes")
    src_packets, src_frames = cells.count("SrcPkts"), cells.count("SrcBytes")
    direction = cells.text("Dir")
    # With no count of the source's packets, its bytes still show when it sent them all.
    src_packets = src_packets.fill_null(packets.set(src_frames.ne_missing(frames), None))
    cells.reject((src_packets > packets) | (src_frames > frames), "the source sent more than the total")
    flags = _flags(cells.text("State"), direction, packets)
    is_v4 = (protocol == ICMP).fill_null(False)
    return flow_table(
        time=cells.required(cells.time("StartTime", dated=True)),
        **endpoints(cells, "SrcAddr", "DstAddr"),
        src_port=src_port,
        dst_port=dst_port,
        protocol=protocol,
        # ICMP has its code and type in the source port's two bytes; ICMPv6 has one in each port.
        icmp_type=src_port % 256,
        icmp_code=(src_port // 256).zip_with(is_v4, dst_port % 256),
        duration=cells.amount("Dur"),
        src_packets=src_packets,
        dst_packets=packets - src_packets,
        src_bytes=ip_bytes(src_frames, src_packets, protocol),
        dst_bytes=ip_bytes(frames - src_frames, packets - src_packets, protocol),
        packets=packets,
        bytes=ip_bytes(frames, packets, protocol),
        **flags_from_letters("src", flags.str.extract(r"^(\w*)_")),
        **flags_from_letters("dst", flags.str.extract(r"_(\w*)$")),
        answered=direction.replace_strict({"<->": True, "->": False}, default=None, return_dtype=pl.Boolean),
        label=_labels(cells.text("Label")),
    )


def _flags(state: pl.Series, direction: pl.Series, packets: pl.Series) -> pl.Series:
    word = pl.lit(state)
    return pl.select(
        pl.when(word.str.contains("_", literal=True))
        .then(word)
        # A question mark means that Argus did not see the connection open.
        .when(pl.lit(direction).str.contains("?", literal=True))
        .then(word.replace_strict({"RST": "R_", "FIN": "F_F"}, default="_"))
        .when(word == "RST")
        .then(pl.when(pl.lit(packets) <= 2).then(pl.lit("S_R")).otherwise(pl.lit("SR_S")))
        .otherwise(word.replace_strict(_IMPLIED_FLAGS, default=None))
    ).to_series()


def _labels(text: pl.Series) -> pl.Series:
    """CTU's `flow=` labels describe a flow; only some of them judge it."""
    label = pl.lit(text)
    judged = pl.select(
        pl.when(~label.str.starts_with("flow="))
        .then(label)
        .when(label.str.contains("(?i)^flow=(from-|to-)?background"))
        .then(None)
        .when(label.str.contains("(?i)^flow=(from-|to-)?(normal|benign|legitimate)"))
        .then(pl.lit(BENIGN))
        .otherwise(label.str.extract("(?i)^flow=(?:from-|to-)?(botnet|malware|malicious|attack)"))
    )
    return families(judged.to_series())


FORMAT = InputFormat(
    "argus", FLOW, ("StartTime", "Proto", "SrcAddr", "DstAddr", "TotPkts", "TotBytes"), _convert
)
