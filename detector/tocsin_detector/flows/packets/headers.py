"""Finds the innermost IP packet of a frame, beneath link headers, tags and tunnels.

Each step takes the frame and a place in it, and gives the Ethernet type of what comes next, and its place.
A step that runs off the end of the frame raises IndexError.
"""

from collections.abc import Callable
from typing import NamedTuple

from tocsin_detector.flows.sensors.neutral import ICMP, ICMPV6, SCTP, TCP, UDP

NOT_IP = "packets of ARP and other link protocols"
FRAGMENT = "later fragments"
UNKNOWN = "packets that are not IP, or are encrypted"
DAMAGED = "a packet's headers are cut short or damaged"
COOKED_LINKS = (113, 276)
"""What `tcpdump -i any` writes."""

_IPV4, _IPV6, _ETHERNET, _MPLS = 0x0800, 0x86DD, 0x6558, 0x8847
# For what has no Ethernet type: a link's own messages, and anything else.
_CONTROL, _OTHER = 0x10000, 0x10001
_LONGEST_802_3 = 1500
# ARP, RARP, EAPOL, link aggregation, LLDP, PTP and Cisco's keepalive: what any mirrored link carries.
_HOUSEKEEPING = {_CONTROL, 0x0806, 0x8035, 0x888E, 0x8809, 0x88CC, 0x88F7, 0x9000}
_GRE, _AUTHENTICATION, _IPV6_FRAGMENT = 47, 51, 44
_IPV6_OPTIONS = (0, 43, 60)
_MAX_HEADERS = 16
_MAX_TUNNELS = 4

Next = tuple[int, int]
Step = Callable[[bytes, int], Next]


class IpPacket(NamedTuple):
    src: bytes
    dst: bytes
    protocol: int
    src_port: int
    """For ICMP, the type."""
    dst_port: int
    """For ICMP, the code."""
    flags: int
    size: int
    """From the IP header on."""
    payload: int
    """Where the transport's header starts in the frame."""


def _short(data: bytes, at: int) -> int:
    return data[at] << 8 | data[at + 1]


def _typed(type_at: int, size: int) -> Step:
    """A header of fixed size that holds the next one's Ethernet type."""
    return lambda data, at: (_short(data, at + type_at), at + size)


def _bare(data: bytes, at: int) -> Next:
    return {4: _IPV4, 6: _IPV6}.get(data[at] >> 4, _OTHER), at


def _llc(data: bytes, at: int) -> Next:
    is_snap = data[at : at + 5] == b"\xaa\xaa\x03\0\0"
    if is_snap and data[at + 5] in (0, 0xF8):
        return _short(data, at + 6), at + 8
    # Spanning tree and the makers' own protocols are all that is still in common use.
    return _CONTROL if data[at : at + 3] in (b"\x42\x42\x03", b"\xaa\xaa\x03") else _OTHER, at


def _ppp(data: bytes, at: int) -> Next:
    if data[at] in (0x0F, 0x8F):  # Cisco's HDLC shares a link type with PPP.
        return _short(data, at + 2), at + 4
    at += 2 * (data[at] == 0xFF)
    protocol, at = (data[at], at + 1) if data[at] & 1 else (_short(data, at), at + 2)
    return {0x21: _IPV4, 0x57: _IPV6, 0x281: _MPLS}.get(protocol, _OTHER), at


def _mpls(data: bytes, at: int) -> Next:
    if not data[at + 2] & 1:
        return _MPLS, at + 4
    # A pseudowire's control word starts with four zero bits.
    return _bare(data, at + 4) if data[at + 4] >> 4 else (_ETHERNET, at + 8)


def _wifi(data: bytes, at: int) -> Next:
    kind, flags = data[at], data[at + 1]
    if flags & 0x40:
        return _OTHER, at
    if kind & 0x4C != 0x08:
        return _CONTROL, at
    has_qos = bool(kind & 0x80)
    at += 24 + 6 * (flags & 3 == 3) + 2 * has_qos + 4 * (has_qos and bool(flags & 0x80))
    # Some drivers pad the header to a multiple of four bytes.
    return _llc(data, at + 2 * (data[at] != 0xAA))


def _nflog(data: bytes, at: int) -> Next:
    at += 4
    while True:
        # The writer's byte order is not known here, but the type is small, which shows it.
        is_little = data[at + 2] != 0
        size = int.from_bytes(data[at : at + 2], "little" if is_little else "big")
        if data[at + 2] + data[at + 3] == 9:
            return _bare(data, at + 4)
        at += max(4, size + -size % 4)


def _little(data: bytes, at: int) -> int:
    return data[at] | data[at + 1] << 8


def _wrapped(size_at: int, link_at: int) -> Step:
    """A header that gives its own size and the link type of what it wraps."""

    def step(data: bytes, at: int) -> Next:
        link = _little(data, at + link_at)
        if link in (192, 258) or link not in LINKS:
            return _OTHER, at
        return LINKS[link](data, at + _little(data, at + size_at))

    return step


LINKS: dict[int, Step] = {
    1: _typed(12, 14),  # Ethernet
    **dict.fromkeys((0, 108), lambda data, at: _bare(data, at + 4)),  # BSD's loopback
    **dict.fromkeys((12, 14, 101, 228, 229), _bare),
    **dict.fromkeys((9, 50, 104), _ppp),
    51: lambda data, at: _ppp(data, at + 6),  # PPPoE
    105: _wifi,
    113: _typed(14, 16),
    117: lambda data, at: _bare(data, at + data[at] + -data[at] % 4),  # pflog
    127: lambda data, at: _wifi(data, at + _little(data, at + 2)),  # radiotap
    192: _wrapped(2, 4),  # PPI
    239: _nflog,
    258: _wrapped(0, 8),  # macOS's PKTAP
    276: _typed(0, 20),
}
"""By the numbers of tcpdump.org's list of link types."""

_TAGS: dict[int, Step] = {
    _ETHERNET: LINKS[1],
    **dict.fromkeys((0x8100, 0x88A8, 0x9100, 0x9200), _typed(2, 4)),  # VLANs
    **dict.fromkeys((0x8926, 0x892F), _typed(4, 6)),  # VN-Tag, HSR
    **dict.fromkeys((0x893F, 0x8909), _typed(6, 8)),  # E-Tag, Cisco's metadata
    0x88E7: lambda data, at: (_ETHERNET, at + 4),  # provider backbone bridges
    **dict.fromkeys((_MPLS, 0x8848), _mpls),
    0x8864: LINKS[51],
}


def _gre(data: bytes, at: int) -> Next:
    flags, kind = data[at], _short(data, at + 2)
    if data[at + 1] & 7:
        return _OTHER, at
    at += 4 + 4 * (flags & 0xB0).bit_count()
    if kind == 0x88BE:  # ERSPAN type II has a sequence number and a header; type I has neither.
        return _ETHERNET, at + 8 * bool(flags & 0x10)
    if kind == 0x22EB:  # ERSPAN type III
        inner = at + 12 + 8 * (data[at + 11] & 1)
        return _bare(data, inner) if data[at + 10] >> 2 & 31 == 2 else (_ETHERNET, inner)
    return kind, at


def _vxlan(data: bytes, at: int) -> Next:
    if not data[at] & 0x08:
        return _OTHER, at
    named = {1: _IPV4, 2: _IPV6, 3: _ETHERNET}.get(data[at + 3], _OTHER)
    return named if data[at] & 0x04 else _ETHERNET, at + 8


def _geneve(data: bytes, at: int) -> Next:
    return (_OTHER, at) if data[at] >> 6 else (_short(data, at + 2), at + 8 + 4 * data[at])


def _gtp(data: bytes, at: int) -> Next:
    flags = data[at]
    if flags >> 4 != 3 or data[at + 1] != 0xFF:
        return _OTHER, at
    at += 12 if flags & 7 else 8
    while flags & 4 and data[at - 1] and data[at]:
        at += 4 * data[at]
    return _bare(data, at)


def _tzsp(data: bytes, at: int) -> Next:
    if data[at] != 1 or _short(data, at + 2) != 1:
        return _OTHER, at
    at += 4
    while data[at] != 1:
        at += 2 + data[at + 1] if data[at] else 1
    return _ETHERNET, at + 1


def _capwap(data: bytes, at: int) -> Next:
    inner = at + 4 * (data[at + 1] >> 3)
    if data[at] or inner < at + 8:
        return _OTHER, at
    return _wifi(data, inner) if data[at + 2] & 1 else (_ETHERNET, inner)


_IP_TUNNELS: dict[int, Step] = {4: _bare, 41: _bare, _GRE: _gre, 137: _mpls}
_UDP_TUNNELS: dict[int, Step] = {
    **dict.fromkeys((4789, 4790, 8472), _vxlan),
    2152: _gtp,
    4754: _gre,
    5247: _capwap,
    6081: _geneve,
    6635: _mpls,
    37008: _tzsp,
}


def announced(kind: int) -> Step:
    """For a frame whose link header the kernel has taken off."""
    return lambda _, at: (kind, at)


def decode_frame(link: Step, data: bytes, length: int) -> IpPacket | str:
    """The packet, or why there is none. `length` is the frame's on the wire."""
    return _follow(link, data, 0, length, _MAX_TUNNELS)


def _follow(step: Step, data: bytes, at: int, length: int, tunnels: int) -> IpPacket | str:
    try:
        for _ in range(_MAX_HEADERS):
            kind, at = step(data, at)
            if kind in (_IPV4, _IPV6):
                return _ip(data, at, length, tunnels)
            if kind > _LONGEST_802_3 and kind not in _TAGS:
                return NOT_IP if kind in _HOUSEKEEPING else UNKNOWN
            step = _TAGS.get(kind, _llc)
    except IndexError:
        pass
    return DAMAGED


def _ip(data: bytes, start: int, length: int, tunnels: int) -> IpPacket | str:
    version = data[start] >> 4
    if version == 4 and data[start] & 15 >= 5:
        if _short(data, start + 6) & 0x1FFF:
            return FRAGMENT
        size, protocol, at = _short(data, start + 2), data[start + 9], start + 4 * (data[start] & 15)
        src, dst = data[start + 12 : start + 16], data[start + 16 : start + 20]
    elif version == 6:
        size, protocol, at = _short(data, start + 4), data[start + 6], start + 40
        size += 40 * (size > 0 or protocol == 59)
        src, dst = data[start + 8 : start + 24], data[start + 24 : start + 40]
        while protocol in _IPV6_OPTIONS or protocol in (_IPV6_FRAGMENT, _AUTHENTICATION):
            if protocol == _IPV6_FRAGMENT and _short(data, at + 2) >> 3:
                return FRAGMENT
            protocol, at = data[at], at + 8 + data[at + 1] * (4 if protocol == _AUTHENTICATION else 8)
    else:
        return DAMAGED
    if at > len(data):
        return DAMAGED
    src_port = dst_port = flags = 0
    if protocol in (TCP, UDP, SCTP):
        src_port, dst_port = _short(data, at), _short(data, at + 2)
        flags = data[at + 13] if protocol == TCP else 0
    elif protocol in (ICMP, ICMPV6):
        src_port, dst_port = data[at], data[at + 1]
    if protocol == UDP:
        tunnel = _UDP_TUNNELS.get(dst_port) or (_capwap if src_port == 5247 else None)
    else:
        tunnel = _IP_TUNNELS.get(protocol)
    if tunnel and tunnels:
        inner = _follow(tunnel, data, at + 8 * (protocol == UDP), length, tunnels - 1)
        # What only looks like a tunnel, such as a probe of its port, is a flow of its own.
        if inner not in (UNKNOWN, DAMAGED):
            return inner
    # A segment that the network card is yet to cut up has no length in its header.
    return IpPacket(src, dst, protocol, src_port, dst_port, flags, size or max(length, len(data)) - start, at)
