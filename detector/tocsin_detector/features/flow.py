"""Features of one flow in the shared schema, and of its place among its host's recent flows.

Only what every sensor agrees on is used, and coarsely: sensors differ by a few bytes a packet, and
nfdump's clock has whole seconds. A name is `aspect=value` or `aspect.part`.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features.layout import Layout
from tocsin_detector.flows.schema import STATES, TRANSPORTS, UNANSWERED
from tocsin_detector.model.weights import Floats

RECENT = 12
"""How many of a host's earlier flows each flow is compared with."""

PADDED = 46
"""Ethernet pads shorter packets to this many bytes, and some sensors count the padding."""

DIRECTIONS = ("transit", "outbound", "inbound", "internal", "multicast")

_SERVICES = {
    "dns": (53, 853),
    "ntp": (123,),
    "http": (80,),
    "https": (443,),
    "http_alt": (81, 8000, 8008, 8080, 8081, 8443, 8888),
    "ssh": (22, 2222),
    "telnet": (23, 2323),
    "mail": (25, 110, 143, 465, 587, 993, 995),
    "windows": (135, 139, 445, 3389),
    "discovery": (67, 68, 137, 138, 546, 547, 1900, 3702, 5353, 5355),
    "irc": (194, *range(6660, 6670), 6697),
    "push": (1883, 5222, 5223, 5228, 8883),
}
PORT_RANGES = {"system": 0, "registered": 1024, "ephemeral": 32768}
_ICMP = {"echo": (0, 8, 128, 129), "error": (1, 3, 11), "neighbour": (130, 131, 133, 134, 135, 136, 143)}


def lookup(size: int, ranges: dict[str, int], named: dict[str, tuple[int, ...]]) -> NDArray[np.int16]:
    """Each number's place among the ranges and then the names. The last entry, for "absent", is -1."""
    places = np.full(size + 1, -1, np.int16)
    for place, start in enumerate(ranges.values()):
        places[start:size] = place
    for place, numbers in enumerate(named.values(), len(ranges)):
        places[list(numbers)] = place
    return places


Choices = dict[str, tuple[tuple[str, ...], NDArray[np.int16] | None]]
"""For each column, its words, and for a column of numbers the `lookup` that gives each one's word."""

CHOICES: Choices = {
    "direction": (DIRECTIONS, None),
    "transport": (TRANSPORTS, None),
    "state": (STATES, None),
    "dst_port": ((*PORT_RANGES, *_SERVICES), lookup(65536, PORT_RANGES, _SERVICES)),
    "src_port": (tuple(PORT_RANGES), lookup(65536, PORT_RANGES, {})),
    "icmp_type": (tuple(_ICMP), lookup(256, {}, _ICMP)),
}


def flag_names(choices: Choices) -> tuple[str, ...]:
    return tuple(f"{aspect}={word}" for aspect, (words, _) in choices.items() for word in words)


def write_flags(flows: pl.DataFrame, choices: Choices, columns: Floats) -> None:
    """Fills the first rows of `columns` with a flag for each word."""
    start = 0
    for aspect, (words, word_of) in choices.items():
        flags = _places(flows[aspect], word_of) == np.arange(len(words), dtype=np.int8)[:, None]
        columns[start : start + len(words)] = flags
        start += len(words)


def _log(value: pl.Expr, scale: float) -> pl.Expr:
    return value.clip(0, 1e12).log1p() / scale


def _bytes(side: str) -> pl.Expr:
    return pl.col(f"{side}bytes").clip(PADDED * pl.col(f"{side}packets").fill_null(0))


def _packet_size(side: str) -> pl.Expr:
    size = _bytes(side) / pl.col(f"{side}packets").clip(1)
    return _log(size.clip(PADDED, 1500) / PADDED - 1, 2)


_MEASURES = {
    "src_port.same": pl.col("src_port") == pl.col("dst_port"),
    "duration": _log(pl.col("duration"), 4),
    "duration.unknown": pl.col("duration").is_null(),
    "packets": _log(pl.col("packets") - 1, 4),
    "packets.unsplit": pl.col("src_packets").is_null(),
    "bytes": _log(_bytes("") / 64, 4),
    "src_packets": _log(pl.col("src_packets") - 1, 3),
    "dst_packets": _log(pl.col("dst_packets"), 3),
    "src_bytes": _log(_bytes("src_") / 64, 4),
    "dst_bytes": _log(_bytes("dst_") / 64, 4),
    "src_bytes.per_packet": _packet_size("src_"),
    "dst_bytes.per_packet": _packet_size("dst_"),
}
_CONTEXT = (
    "pace.gap",
    "pace.span",
    "pace.history",
    "same_peer.last",
    "same_peer.share",
    "same_port.share",
    "same_service.share",
    "unanswered.share",
)

LAYOUT = Layout(
    (
        flag_names(CHOICES),
        tuple(_MEASURES),
        _CONTEXT,
    )
)

_COUNTS = ("duration", "packets", "bytes", "src_packets", "dst_packets", "src_bytes", "dst_bytes")
COLUMNS = ("time", "transport", "state", "src_port", "dst_port", "icmp_type", *_COUNTS)
"""What `encode` reads of the flow schema, besides `direction` and `peer`."""


def encode(flows: pl.DataFrame, earlier: NDArray[np.int64], wanted: NDArray[np.bool_]) -> Floats:
    """One row of features for each wanted flow, stored column by column.

    Each host's flows must be together and in order; `earlier` counts those before each one.
    """
    context = _context(flows, earlier)
    if not wanted.all():
        flows, context = flows.filter(wanted), context[:, wanted]
    columns = np.empty((LAYOUT.width, len(flows)), np.float32)
    write_flags(flows, CHOICES, columns)
    counts = flows.select(pl.col(_COUNTS).cast(pl.Float32).fill_nan(None), "src_port", "dst_port")
    for place, measure in enumerate(counts.select(**_MEASURES), len(LAYOUT.groups[0])):
        columns[place] = measure.fill_null(0).to_numpy()
    columns[-len(_CONTEXT) :] = context
    return columns.T


def shapes(flows: pl.DataFrame, directions: NDArray[np.uint8]) -> NDArray[np.int64]:
    """A number for each flow's shape: its direction, transport, state and class of destination port."""
    numbers, base = directions.astype(np.int64) + 1, len(DIRECTIONS) + 1
    for aspect in ("transport", "state", "dst_port"):
        words, word_of = CHOICES[aspect]
        numbers += base * (_places(flows[aspect], word_of).astype(np.int64) + 1)
        base *= len(words) + 1
    return numbers


def _places(column: pl.Series, word_of: NDArray[np.int16] | None) -> NDArray[np.int8]:
    """Each value's place among the words, or -1."""
    places = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return (places if word_of is None else word_of[places.clip(-1, len(word_of) - 1)]).astype(np.int8)


def _context(flows: pl.DataFrame, earlier: NDArray[np.int64]) -> Floats:
    peer, port = flows["peer"].to_numpy(), flows["dst_port"].fill_null(-1).to_numpy()
    unanswered = flows["state"].is_in(UNANSWERED).fill_null(False).to_numpy()
    time = flows["time"].fill_null(0).to_numpy()
    depth = np.minimum(earlier, RECENT).astype(np.uint8)

    counts = np.zeros((5, len(flows)), np.uint8)
    for back in range(1, RECENT + 1):
        known = depth[back:] >= back
        same_peer = known & (peer[back:] == peer[:-back])
        same_port = known & (port[back:] == port[:-back])
        if back == 1:
            counts[0, 1:] = same_peer * RECENT
        counts[1, back:] += same_peer
        counts[2, back:] += same_port
        counts[3, back:] += same_peer & same_port
        counts[4, back:] += known & unanswered[:-back]

    rows = np.arange(len(flows))
    context = np.empty((len(_CONTEXT), len(flows)), np.float32)
    context[0] = np.abs(time - time[rows - np.minimum(depth, 1)]).clip(max=3600)
    context[1] = (np.abs(time - time[rows - depth]) / np.maximum(depth, 1)).clip(max=3600)
    context[:2] = np.log1p(context[:2]) / 4
    context[2] = depth / RECENT
    context[3:] = counts / np.float32(RECENT)
    return context
