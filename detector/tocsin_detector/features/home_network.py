"""The home network: the addresses that a site defends. Windows are keyed on them."""

import ipaddress
import socket
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.errors import DetectorError

Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network
_IPV6_START = 1 << 32
_OCTETS = 256.0 ** np.arange(4)[::-1]


@dataclass(frozen=True)
class Subnets:
    subnets: tuple[Subnet, ...]

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        """From addresses and CIDR ranges."""
        try:
            return cls(tuple(ipaddress.ip_network(text.strip(), strict=False) for text in texts))
        except ValueError as error:
            raise DetectorError(f"{error}; write it like 192.0.2.0/24.") from error

    @property
    def texts(self) -> list[str]:
        return [str(subnet) for subnet in self.subnets]

    @cached_property
    def edges(self) -> "Cuts":
        """Where the addresses that they cover begin and end, in turn."""
        edges: list[int] = []
        for first, end in sorted(map(numbers_of, self.subnets)):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += [first, end]
        return Cuts(edges)


class HomeNetwork(Subnets):
    pass


def numbers_of(subnet: Subnet) -> tuple[int, int]:
    """Its first address and the one after its last, on a line where IPv6 follows IPv4."""
    first = int(subnet.network_address) + (_IPV6_START if subnet.version == 6 else 0)
    return first, first + (1 << subnet.max_prefixlen - subnet.prefixlen)


class Cuts:
    """Places on the line of `numbers_of`, in rising order, which divide all addresses into stretches."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.numbers = numbers
        self.of_ipv4 = np.array(numbers[: bisect_right(numbers, _IPV6_START)], np.int64)


class AddressColumns:
    """Columns of addresses, with each distinct one parsed once."""

    def __init__(self, *columns: pl.Series) -> None:
        self._texts = pl.concat([column.unique() for column in columns]).unique().drop_nulls()
        octets = self._texts.str.splitn(".", 4).struct.unnest().cast(pl.UInt8, strict=False)
        # NaN, from a part that is no octet, marks what is not IPv4.
        self._v4 = np.nan_to_num((octets.to_numpy() * _OCTETS).sum(axis=1), nan=-1).astype(np.int64)
        others = np.flatnonzero(self._v4 < 0)
        self._v6: dict[int, int] = {}
        for place, text in zip(others.tolist(), self._texts.gather(others).to_list(), strict=True):
            if ":" in text and (packed := packed_address(text)):
                self._v6[place] = _IPV6_START + int.from_bytes(packed)

    def among(self, subnets: Subnets) -> pl.Series:
        """The distinct addresses that lie in these subnets."""
        return self._texts.filter(self._passed(subnets.edges) % 2 == 1)

    def within(self, column: pl.Series, subnets: Subnets) -> pl.Series:
        return column.is_in(self.among(subnets).implode()).fill_null(False)

    def stretches(self, column: pl.Series, cuts: Cuts) -> pl.Series:
        """How many of the cuts lie at or before each address. It is 0 for what is no address."""
        passed = self._passed(cuts)
        return column.replace_strict(
            self._texts.filter(passed > 0), pl.Series(passed[passed > 0]), default=0, return_dtype=pl.Int64
        )

    def _passed(self, cuts: Cuts) -> NDArray[np.int64]:
        passed: NDArray[np.int64] = cuts.of_ipv4.searchsorted(self._v4, side="right")
        passed[list(self._v6)] = [bisect_right(cuts.numbers, number) for number in self._v6.values()]
        return passed


PRIVATE = HomeNetwork.parse(
    [
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
        *("127.0.0.0/8", "0.0.0.0/32", "fc00::/7", "fe80::/10", "::/127"),
    ]
)
MULTICAST = Subnets.parse(["224.0.0.0/4", "255.255.255.255", "ff00::/8"])

EVIDENCE_PAIRS = 1000
"""How many pairs of addresses an inference looks at."""
_MOST_SUBNETS = 64
_FEWEST_PEERS = 8
_PREFIXES = ({4: 24, 6: 64}, {4: 16, 6: 48})


def widen(home: HomeNetwork, pairs: Iterable[tuple[str, str]]) -> HomeNetwork:
    """Adds the public subnets that look like the sensor's own, given pairs with neither end at home.

    A sensor sees only traffic that touches its network. So a subnet that takes part in much of the
    unexplained traffic, with many different peers, is taken to be home.
    """
    parsed = [(a, b) for x, y in pairs if (a := parse_address(x)) and (b := parse_address(y))]
    subnets = list(home.subnets)
    for lengths in _PREFIXES:
        while len(subnets) < _MOST_SUBNETS and (hub := _hub(parsed, lengths)):
            subnets.append(hub)
            parsed = [(a, b) for a, b in parsed if a not in hub and b not in hub]
    return HomeNetwork(tuple(subnets))


_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _hub(pairs: list[tuple[_Address, _Address]], lengths: dict[int, int]) -> Subnet | None:
    def prefix(address: _Address) -> tuple[int, int]:
        return address.version, int(address) >> (address.max_prefixlen - lengths[address.version])

    peers: defaultdict[tuple[int, int], set[tuple[int, int]]] = defaultdict(set)
    seen: Counter[tuple[int, int]] = Counter()
    member = {}
    for a, b in pairs:
        for own, other in ((a, b), (b, a)):
            key = prefix(own)
            peers[key].add(prefix(other))
            seen[key] += 1
            member[key] = own
    best = max(peers, key=lambda key: len(peers[key]), default=None)
    if best is None or len(peers[best]) < _FEWEST_PEERS or seen[best] < len(pairs) / 4:
        return None
    return ipaddress.ip_network((member[best], lengths[best[0]]), strict=False)


@lru_cache(maxsize=4096)
def parse_address(text: str) -> _Address | None:
    try:
        # A zone may hold any text at all.
        return ipaddress.ip_address(text.partition("%")[0])
    except ValueError:
        # Argus gives MAC addresses for flows that are not IP.
        return None


def packed_address(text: str) -> bytes | None:
    """As `parse_address(text).packed`, at a tenth of the cost."""
    text = text.partition("%")[0]
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text)
    except (OSError, ValueError):
        return None


def home_network(ranges: Iterable[str] | None) -> HomeNetwork | None:
    """From a user's ranges, each of which may hold commas. None, to have it inferred, if there are none."""
    texts = list(ranges or ())
    return HomeNetwork.parse(",".join(texts).split(",")) if texts else None
