"""Finds the last range that each flow lies in, at a cost that barely grows with the number of ranges.

Each of address, port and time is cut at the ranges' ends. Each piece has a row of bits, one for each range
that covers it, and a flow's ranges are the bits that all of its rows share.
"""

import socket
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.flows.labels.ranges import Network, Range

_IPV4_IN_IPV6 = 0xFFFF << 32
_WORDS_AT_ONCE = 1 << 15
"""Few enough to stay in the processor's cache."""

Span = tuple[float, float] | None
"""The first value, and the first that is past it. None holds for every flow, even one without the value."""
Places = NDArray[np.intp]


class RangeIndex:
    def __init__(self, ranges: Sequence[Range]) -> None:
        # The lowest bit is then the last range.
        ranges = ranges[::-1]
        self._labels = pl.Series([*(entry.label for entry in ranges), None], dtype=pl.String)
        hosts = [_addresses(entry.address) for entry in ranges]
        peers = [_addresses(entry.peer) for entry in ranges]
        ports = [entry.ports and (entry.ports[0], entry.ports[1] + 1) for entry in ranges]
        times = [_period(entry) for entry in ranges]
        self._addresses, self._ports, self._times = _cuts([*hosts, *peers]), _cuts(ports), _cuts(times)
        self._ipv4 = np.array(
            [min(max(cut - _IPV4_IN_IPV6, 0), 1 << 32) for cut in self._addresses], np.int64
        )
        self._host_bits, self._peer_bits = _bits(hosts, self._addresses), _bits(peers, self._addresses)
        self._port_bits, self._time_bits = _bits(ports, self._ports), _bits(times, self._times)

    def match(self, table: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Which flows lie in a range, and the label of the last such range."""
        src, dst = self._address_places(table["src_addr"]), self._address_places(table["dst_addr"])
        port, time = _places(self._ports, table["dst_port"]), _places(self._times, table["time"])
        none = len(self._labels) - 1
        chosen = np.empty(table.height, np.intp)
        step = _WORDS_AT_ONCE // self._host_bits.shape[1]
        for start in range(0, table.height, step):
            rows = slice(start, start + step)
            bits = self._host_bits.take(src[rows], 0) & self._peer_bits.take(dst[rows], 0)
            bits |= self._host_bits.take(dst[rows], 0) & self._peer_bits.take(src[rows], 0)
            bits &= self._port_bits.take(port[rows], 0)
            bits &= self._time_bits.take(time[rows], 0)
            column = (bits != 0).argmax(1)
            word = bits[np.arange(len(bits)), column]
            lowest = np.bitwise_count(~word & (word - np.uint64(1)))
            chosen[rows] = np.where(word != 0, column * 64 + lowest, none)
        return pl.Series(chosen < none), self._labels.gather(chosen)

    def _address_places(self, column: pl.Series) -> Places:
        first, *octets = column.str.split_exact(".", 3).struct.unnest()
        number = first.cast(pl.Int64, strict=False)
        for octet in octets:
            number = number * 256 + octet.cast(pl.Int64, strict=False)
        places = _places(self._ipv4, number)
        if number.null_count() > column.null_count():
            others = column.filter(number.is_null())
            known = {text: self._ipv6_place(text) for text in others.drop_nulls().unique()}
            places[number.is_null().to_numpy()] = others.replace_strict(known, default=-1).to_numpy()
        return places

    def _ipv6_place(self, text: str) -> int:
        try:
            return bisect_right(self._addresses, int.from_bytes(socket.inet_pton(socket.AF_INET6, text)))
        except OSError:
            return -1


def _addresses(network: Network | None) -> Span:
    if network is None:
        return None
    first = int(network.network_address) + _IPV4_IN_IPV6 * (network.version == 4)
    return first, first + network.num_addresses


def _period(entry: Range) -> Span:
    if entry.start is None and entry.end is None:
        return None
    after = np.inf if entry.end is None else np.nextafter(entry.end, np.inf)
    return -np.inf if entry.start is None else entry.start, after


def _cuts(spans: Sequence[Span]) -> list[float]:
    return sorted({end for span in spans for end in span or ()})


def _bits(spans: Sequence[Span], cuts: Sequence[float]) -> NDArray[np.uint64]:
    """A row for the values before each cut, one for those past them all, and a last for a missing value."""
    changes = np.zeros((len(cuts) + 2, len(spans) // 64 + 1), np.uint64)
    for index, span in enumerate(spans):
        for row in [bisect_right(cuts, end) for end in span] if span else [0]:
            changes[row, index // 64] ^= np.uint64(1 << index % 64)
    return np.bitwise_xor.accumulate(changes)


def _places(cuts: Sequence[float] | NDArray[np.int64], values: pl.Series) -> Places:
    places = np.searchsorted(cuts, values.fill_null(0).to_numpy(), side="right")
    places[values.is_null().to_numpy()] = -1
    return places
