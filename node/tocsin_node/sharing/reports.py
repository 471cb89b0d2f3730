"""All that one site tells the others about one outside address. It has no room for text."""

import struct
from typing import NamedTuple, Self

from tocsin_node.sharing.addresses import Address, parse_address

LIFETIME_SECONDS = 6 * 3600
"""How long a report counts after the last flow that it tells of."""
MIN_FLOWS = 3
"""Fewer flagged flows are not reported, and do not count if they are."""
MOST_ADDRESSES = 5000
"""Only a site's latest reports on this many addresses count."""

_LAYOUT = struct.Struct(">16sQQII?BH")
_MAPPED = bytes(10) + b"\xff\xff"
_MOST = 2**32 - 1

REPORT_BYTES = _LAYOUT.size


class Sighting(NamedTuple):
    address: Address
    first: int
    last: int
    """Seconds since 1970, like `first`."""
    flows: int
    """Flows that the model flagged."""
    handshakes: int = 0
    """Those of them in which the sensor saw a TCP handshake."""
    outbound: bool = False
    """True if home hosts contacted the address, and not the other way round."""
    protocol: int = 0
    port: int = 0
    """The destination port. Like `protocol`, 0 if there were several or none."""

    def joined(self, other: Self) -> "Sighting":
        return Sighting(
            self.address,
            min(self.first, other.first),
            max(self.last, other.last),
            min(self.flows + other.flows, _MOST),
            min(self.handshakes + other.handshakes, _MOST),
            self.outbound and other.outbound,
            self.protocol if self.protocol == other.protocol else 0,
            self.port if self.port == other.port else 0,
        )

    def to_bytes(self) -> bytes:
        return _LAYOUT.pack((_MAPPED + self.address.packed)[-16:], *self[1:])


def read_reports(data: bytes) -> list[Sighting]:
    """Any bytes of a whole number of reports will do. Those with too few flows, such as padding, are left out."""
    return [
        Sighting(address, *fields)
        for packed, *fields in _LAYOUT.iter_unpack(data)
        if fields[2] >= MIN_FLOWS and (address := parse_address(packed))
    ]
