"""Features of one flow in the shared schema, and of its place among its host's recent flows.

Only what every sensor agrees on is used, and coarsely: sensors differ by a few bytes a packet, and
nfdump's clock has whole seconds. A name is `aspect=value` or `aspect.part`; alerts explain by aspect.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.features.layout import Layout
from tocsin_detector.flows.schema import STATES, TRANSPORTS
from tocsin_detector.model.weights import Floats

RECENT = 12
"""How many of a host's earlier flows each flow is compared with."""

_PADDED = 46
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
_RANGES = {"system": 0, "registered": 1024, "ephemeral": 32768}
_ICMP = {"echo": (0, 8, 128, 129), "error": (1, 3, 11), "neighbour": (130, 131, 133, 134, 135, 136, 143)}


def _lookup(size: int, ranges: dict[str, int], named: dict[str, tuple[int, ...]]) -> NDArray[np.int16]:
    """Each number's place among the ranges and then the names. The last entry, for "absent", is -1."""
    places = np.full(size + 1, -1, np.int16)
    for place, start in enumerate(ranges.values()):
        places[start:size] = place
    for place, numbers in enumerate(named.values(), len(ranges)):
        places[list(numbers)] = place
    return places


_CHOICES: dict[str, tuple[tuple[str, ...], NDArray[np.int16] | None]] = {
    "direction": (DIRECTIONS, None),
    "transport": (TRANSPORTS, None),
    "state": (STATES, None),
    "dst_port": ((*_RANGES, *_SERVICES), _lookup(65536, _RANGES, _SERVICES)),
    "src_port": (tuple(_RANGES), _lookup(65536, _RANGES, {})),
    "icmp_type": (tuple(_ICMP), _lookup(256, {}, _ICMP)),
}


def _log(value: pl.Expr, scale: float) -> pl.Expr:
    return value.clip(0, 1e12).log1p() / scale


def _bytes(side: str) -> pl.Expr:
    return pl.col(f"{side}bytes").clip(_PADDED * pl.col(f"{side}packets").fill_null(0))


def _packet_size(side: str) -> pl.Expr:
    size = _bytes(side) / pl.col(f"{side}packets").clip(1)
    return _log(size.clip(_PADDED, 1500) / _PADDED - 1, 2)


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
        tuple(f"{aspect}={word}" for aspect, (words, _) in _CHOICES.items() for word in words),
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
    start = 0
    for aspect, (words, lookup) in _CHOICES.items():
        places = flows[aspect].to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        if lookup is not None:
            places = lookup[places.clip(-1, len(lookup) - 1)]
        columns[start : start + len(words)] = (
            places.astype(np.int8) == np.arange(len(words), dtype=np.int8)[:, None]
        )
        start += len(words)
    counts = flows.select(pl.col(_COUNTS).cast(pl.Float32).fill_nan(None), "src_port", "dst_port")
    for place, measure in enumerate(counts.select(**_MEASURES), start):
        columns[place] = measure.fill_null(0).to_numpy()
    columns[-len(_CONTEXT) :] = context
    return columns.T


_KIND = ("direction", "transport", "state", "dst_port")


def kinds(features: Floats) -> NDArray[np.int64]:
    """A number for each flow's kind: its direction, transport, state and class of destination port."""
    values, base = np.zeros(LAYOUT.width, np.float32), 1
    for aspect in _KIND:
        words = _CHOICES[aspect][0]
        start = LAYOUT.names.index(f"{aspect}={words[0]}")
        values[start : start + len(words)] = base * np.arange(1, len(words) + 1)
        base *= len(words) + 1
    # einsum, because a matrix product would start the threads of numpy's BLAS.
    numbers: Floats = np.einsum("fk,k->f", features, values)
    return numbers.astype(np.int64)


def _context(flows: pl.DataFrame, earlier: NDArray[np.int64]) -> Floats:
    peer, port = flows["peer"].to_numpy(), flows["dst_port"].fill_null(-1).to_numpy()
    unanswered = flows["state"].is_in(["attempt", "rejected", "one_way"]).fill_null(False).to_numpy()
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


_PLACES = {name: place for place, name in enumerate(LAYOUT.names)}


def describe(aspect: str, features: Sequence[float]) -> str | None:
    """An aspect's value in words, if it is not simply a column of the flow."""
    earlier = round(features[_PLACES["pace.history"]] * RECENT)
    if aspect == "direction":
        return DIRECTIONS[features.index(1)]  # Its flags come first.
    if aspect == "pace":
        gap = math.expm1(features[_PLACES["pace.span"]] * 4)
        return f"a flow every {round(gap, 3 if gap < 1 else 0):g} s" if earlier else "a first flow"
    if place := _PLACES.get(f"{aspect}.share"):
        return f"{round(features[place] * RECENT)} of the host's last {earlier} flows"
    return None
