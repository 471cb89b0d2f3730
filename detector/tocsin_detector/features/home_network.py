"""The home network: the addresses that a site defends. Windows are keyed on them."""

import ipaddress
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import polars as pl

from tocsin_detector.errors import DetectorError

Subnet = ipaddress.IPv4Network | ipaddress.IPv6Network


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


class HomeNetwork(Subnets):
    pass


class AddressColumns:
    """Columns of addresses, with each distinct one parsed once."""

    def __init__(self, *columns: pl.Series) -> None:
        self._texts = pl.concat([column.unique() for column in columns]).unique().drop_nulls()
        octets = self._texts.str.splitn(".", 4).struct.unnest().cast(pl.UInt8, strict=False)
        a, b, c, d = (octet.cast(pl.UInt32) for octet in octets)
        self._v4 = ((a * 256 + b) * 256 + c) * 256 + d
        maybe_v6 = self._texts.filter(self._texts.str.contains(":", literal=True))
        self._v6 = {text: address for text in maybe_v6 if (address := parse_address(text))}

    def among(self, subnets: Subnets) -> pl.Series:
        """The distinct addresses that lie in these subnets."""
        inside = pl.repeat(False, len(self._texts), eager=True)
        v6: list[str] = []
        for subnet in subnets.subnets:
            if subnet.version == 4:
                inside |= self._v4.is_between(int(subnet.network_address), int(subnet.broadcast_address))
            else:
                v6 += [text for text, address in self._v6.items() if address in subnet]
        return pl.concat([self._texts.filter(inside), pl.Series(v6, dtype=pl.String)])

    def within(self, column: pl.Series, subnets: Subnets) -> pl.Series:
        return column.is_in(self.among(subnets).implode()).fill_null(False)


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


def home_network(ranges: Iterable[str] | None) -> HomeNetwork | None:
    """From a user's ranges, each of which may hold commas. None, to have it inferred, if there are none."""
    texts = list(ranges or ())
    return HomeNetwork.parse(",".join(texts).split(",")) if texts else None
