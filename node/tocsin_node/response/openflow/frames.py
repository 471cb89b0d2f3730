"""The headers of a frame that a switch has copied to the controller."""

import struct

from os_ken.lib.packet import ethernet, ipv4, ipv6, vlan

from tocsin_detector.flows.sensors.neutral import ICMP, ICMPV6, SCTP, TCP, UDP
from tocsin_node.response.openflow.tracker import FlowKey, Packet

_MOST_TAGS = 2
_TCP_FLAGS_AT = 13


def read_frame(frame: bytes, frame_bytes: int) -> Packet | None:
    """None unless it starts an IP packet. `frame` may be cut short of its `frame_bytes`."""
    try:
        return _read(frame, frame_bytes)
    # Anyone on the network chose these bytes, and os-ken's parsers signal a bad header in all these ways.
    except (struct.error, LookupError, AssertionError, ValueError, TypeError):
        return None


def _read(frame: bytes, frame_bytes: int) -> Packet | None:
    # Layer by layer, since os-ken's own Packet would go on to parse payloads such as DHCP and BGP.
    _, kind, rest = ethernet.ethernet.parser(frame)
    for _ in range(_MOST_TAGS):
        if kind in (vlan.vlan, vlan.svlan):
            _, kind, rest = kind.parser(rest)
    if kind not in (ipv4.ipv4, ipv6.ipv6):
        return None
    header, _, rest = kind.parser(rest)
    if kind is ipv4.ipv4:
        protocol, offset = header.proto, header.offset
    else:
        protocol = [header, *header.ext_hdrs][-1].nxt
        offset = sum(each.offset for each in header.ext_hdrs if isinstance(each, ipv6.fragment))
    if offset:
        return None
    ports = struct.unpack_from(">HH", rest) if protocol in (TCP, UDP, SCTP) else ()
    icmp = (rest[0], rest[1]) if protocol in (ICMP, ICMPV6) else ()
    flags = rest[_TCP_FLAGS_AT] if protocol == TCP else 0
    return Packet(FlowKey(protocol, header.src, header.dst, *ports), frame_bytes, flags, *icmp)
