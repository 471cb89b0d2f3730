"""Community ID, version 1: the flow hash by which Zeek, Suricata and others name the same flow.

The reference package takes longer over a flow than all the rest of an alert, so it only lends its ICMP
tables here. A test holds the two equal.
"""

import base64
import hashlib
import struct
from collections.abc import Mapping
from typing import Any

from communityid import icmp, icmp6

from tocsin_detector.features.home_network import packed_address

_ICMP = {1: icmp, 58: icmp6}
_WITH_PORTS = (6, 17, 132, *_ICMP)
_SEED = b"\0\0"


def community_id(flow: Mapping[str, Any]) -> str | None:
    """None if the flow lacks something that the hash needs."""
    protocol, one_way = flow["protocol"], False
    source, target = packed_address(flow["src_addr"] or ""), packed_address(flow["dst_addr"] or "")
    ports = [flow["src_port"], flow["dst_port"]] if protocol in _WITH_PORTS else []
    if protocol in _ICMP:
        *ports, one_way = _ICMP[protocol].get_port_equivalents(flow["icmp_type"], flow["icmp_code"] or 0)
    if source is None or target is None or protocol not in range(256):
        return None
    if any(port is None or not 0 <= port <= 65535 for port in ports):
        return None
    ends = [source, target]
    if not one_way and (ends[0], ports[:1]) > (ends[1], ports[1:]):
        ends, ports = ends[::-1], ports[::-1]
    data = b"".join([_SEED, *ends, struct.pack(f"!Bx{len(ports)}H", protocol, *ports)])
    return "1:" + base64.b64encode(hashlib.sha1(data, usedforsecurity=False).digest()).decode()
