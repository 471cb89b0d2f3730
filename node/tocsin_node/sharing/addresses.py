"""Which addresses are outside a site. No other address is ever reported, watched or blocked."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_ISATAP = (0x0000_5EFE, 0x0200_5EFE)


def parse_address(text: str | bytes) -> Address | None:
    """One spelling for each host: no zone, and no IPv4 address dressed as IPv6."""
    try:
        address = ip_address(text.partition("%")[0] if isinstance(text, str) else text)
    except ValueError:
        return None
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


@dataclass(frozen=True)
class Boundary:
    home: tuple[Network, ...] = ()
    declared_outside: tuple[Network, ...] = ()

    def is_outside(self, address: Address) -> bool:
        """Home wins over a range that is declared outside."""
        return all(map(self._is_outside, (address, *_embedded(address))))

    def _is_outside(self, address: Address) -> bool:
        if address.is_multicast or address.is_loopback or address.is_link_local or address.is_unspecified:
            return False
        if any(address in network for network in self.home):
            return False
        public = address.is_global and not (isinstance(address, IPv6Address) and address.is_site_local)
        return public or any(address in network for network in self.declared_outside)


def _embedded(address: Address) -> Iterator[IPv4Address]:
    """Transition mechanisms spell out an IPv4 address, which may be a home host's."""
    if isinstance(address, IPv6Address):
        yield from address.teredo or ()
        if address.sixtofour:
            yield address.sixtofour
        if address in _NAT64 or int(address) >> 32 == 0 or (int(address) >> 32) % 2**32 in _ISATAP:
            yield IPv4Address(int(address) % 2**32)
