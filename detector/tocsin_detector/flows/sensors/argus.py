"""Argus flows as `ra` prints them, with any fields and separator. CTU-13's binetflow files are such."""

import socket

import polars as pl

from tocsin_detector.flows.errors import UnknownFormatError
from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells, each_word
from tocsin_detector.flows.parsing.formats import InputFormat, Joining
from tocsin_detector.flows.schema import BENIGN, FLOW
from tocsin_detector.flows.sensors.neutral import (
    ICMP,
    endpoints,
    flags_from_letters,
    flow_table,
    ip_bytes,
    protocol_numbers,
)

CURE = "print it with 'ra -n -u -c , -Z b -s +dur +spkts +sbytes'"
# Without `-Z b`, ra prints one word in place of each side's flags. These are the flags that it implies;
# which side ended the connection is not known, so that is put down to the source.
_IMPLIED_FLAGS = {
    **dict.fromkeys(("INT", "REQ"), "S_"),
    **dict.fromkeys(("ACC", "CON", "EST"), "S_S"),
    **dict.fromkeys(("FIN", "CLO"), "SF_SF"),
}


def _convert(cells: Cells) -> pl.DataFrame:
    name = cells.required(cells.text("Proto"))
    cells.set_aside(name.is_in(["man", "evt"]), "management records")
    if cells.text("StartTime", "LastTime").str.contains(r"^\d\d:\d\d:\d\d(\.\d+)?$").sum() > len(name) / 2:
        raise UnknownFormatError(f"{cells.source} has times without a date, as ra prints without -u; {CURE}.")
    for column in ("SrcAddr", "DstAddr"):
        cells.reject(cells.text(column).str.ends_with("*"), f"ra cut {column} to fit its column; add '-c ,'")
    protocol = protocol_numbers(name.replace("ipv6-*", "ipv6-icmp"))
    src_port, dst_port = _port(cells, "Sport"), _port(cells, "Dport")
    packets, src_packets = _counts(cells, "Pkts")
    frames, src_frames = _counts(cells, "Bytes")
    direction = cells.text("Dir")
    # With no count of the source's packets, its bytes still show when it sent them all.
    if frames.count():
        src_packets = src_packets.fill_null(packets.set(src_frames.ne_missing(frames), None))
    cells.reject((src_packets > packets) | (src_frames > frames), "the source sent more than the total")
    flags = _flags(cells.text("State"), direction, packets)
    is_v4 = (protocol == ICMP).fill_null(False)
    start, end, duration = cells.time("StartTime", dated=True), cells.time("LastTime"), cells.amount("Dur")
    duration = duration.fill_null((end - start).round(6).clip(lower_bound=0))
    return flow_table(
        time=cells.required(start.fill_null(end - duration.fill_null(0))),
        **endpoints(cells, "SrcAddr", "DstAddr"),
        src_port=src_port,
        dst_port=dst_port,
        protocol=protocol,
        # ICMP has its code and type in the source port's two bytes; ICMPv6 has one in each port.
        icmp_type=src_port % 256,
        icmp_code=(src_port // 256).zip_with(is_v4, dst_port % 256),
        duration=duration,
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


def _counts(cells: Cells, unit: str) -> tuple[pl.Series, pl.Series]:
    """The total and the source's share, from any two of the three columns."""
    total, sent, received = (cells.count(f"{side}{unit}") for side in ("Tot", "Src", "Dst"))
    cells.reject(received > total, "the destination sent more than the total")
    return total.fill_null(sent + received), sent.fill_null(total - received)


def _port(cells: Cells, column: str) -> pl.Series:
    """Without -n, ra takes names from the system's list of services."""
    text = cells.text(column)
    is_name = text.str.contains(r"^[0-9]*[A-Za-z]") & ~text.str.starts_with("0x")
    if is_name.any():
        numbers = each_word(text.set(~is_name.fill_null(False), None), _service_port, pl.String())
        cells.reject(is_name & numbers.is_null(), f"{column} is a name that is not known here; add -n to ra")
        cells.put(column, numbers.zip_with(is_name, text))
    return cells.port(column)


def _service_port(name: str) -> str | None:
    try:
        return str(socket.getservbyname(name))
    except (OSError, ValueError):
        return None


def _flags(state: pl.Series, direction: pl.Series, packets: pl.Series) -> pl.Series:
    """Each side's flags, as `-Z b` prints them."""
    word, is_short = pl.lit(state), pl.lit(packets) <= 2

    def shown(pattern: str, letter: str, where: pl.Expr | bool = True) -> pl.Expr:
        return pl.when(word.str.contains(pattern) & where).then(pl.lit(letter)).otherwise(pl.lit(""))

    # `-z` prints the steps that the connection went through.
    steps = pl.concat_str(
        *(shown("s|S.*E", "S"), shown("f", "F"), shown("[SE].*R|^R", "R"), pl.lit("_")),
        *(shown("S|s.*E", "S"), shown("F", "F"), shown("^sf?F?R", "R")),
    )
    # `-Z s` and `-Z d` print one side's flags, and a narrow column cuts the other's off.
    shook = word.str.contains("S.*A")
    one_side = pl.concat_str(
        word.str.extract(r"^(\w*)"), pl.lit("_"), shown("S", "S", shook), shown("F", "F", shook)
    )
    return pl.select(
        pl.when(word.str.contains(r"^\w*_\w*$"))
        .then(word)
        .when(word.str.contains("_", literal=True))
        .then(pl.concat_str(word.str.strip_chars_end("*"), shown("S.*A.*_", "S")))
        .when(word == "S")
        .then(pl.lit("S_"))
        .when(word.str.contains("^s?S?E?f?F?R?$"))
        .then(steps)
        .when(word.str.contains(r"^F?S?R?P?A?U?[EC78]*\*?$") & (word != "RA"))
        .then(one_side)
        # A question mark means that Argus did not see the connection open.
        .when(pl.lit(direction).str.contains("?", literal=True))
        .then(word.replace_strict({"RST": "R_", "FIN": "F_F"}, default="_"))
        .when(word == "RST")
        .then(pl.when(is_short).then(pl.lit("S_R")).otherwise(pl.lit("SR_S")))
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
    "argus",
    FLOW,
    (("StartTime", "LastTime"), "Proto", "SrcAddr", "DstAddr", ("TotPkts", "DstPkts")),
    _convert,
    remarks=(" Totalrecords",),
    joining=Joining(status_records=True),
    cure=CURE,
)
