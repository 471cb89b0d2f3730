"""Joins what switches say about packets into flows of the flow schema. No I/O.

A switch copies the first packets of each direction to the controller. After that an entry in its table
counts them, so a scan costs no entries and a download costs few copies.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from tocsin_detector.flows.sensors.neutral import FLAG_BITS, TCP, flags_from_bits, flow_table, ip_bytes

MOST_FLOWS = 50_000
MOST_ENTRIES = 10_000
COPIES_BEFORE_ENTRY = 3
_COPIES_BEFORE_RETRY = 200

# How long a flow must be quiet to count as over.
CLOSED_SECONDS = 0.5
UNANSWERED_SECONDS = 3.0
IDLE_SECONDS = 30.0
TCP_IDLE_SECONDS = 300.0


class FlowKey(NamedTuple):
    """One direction of a flow. The ports are 0 for a protocol that has none."""

    protocol: int
    src_addr: str
    dst_addr: str
    src_port: int = 0
    dst_port: int = 0

    def reversed(self) -> "FlowKey":
        return FlowKey(self.protocol, self.dst_addr, self.src_addr, self.dst_port, self.src_port)


class Packet(NamedTuple):
    key: FlowKey
    frame_bytes: int
    tcp_flags: int = 0
    icmp_type: int | None = None
    icmp_code: int | None = None


@dataclass(slots=True)
class _Count:
    """Of one direction at one switch."""

    copies: int = 0
    copied_bytes: int = 0
    has_entry: bool = False
    packets: int = 0
    bytes: int = 0


@dataclass(slots=True)
class _Side:
    flags: int = 0
    switches: dict[int, _Count] = field(default_factory=dict)

    def total(self) -> tuple[int, int]:
        """Every switch on the path counts the same packets, so they are not added up."""
        counts = self.switches.values()
        return max(((c.copies + c.packets, c.copied_bytes + c.bytes) for c in counts), default=(0, 0))


@dataclass(slots=True)
class Flow:
    opener: Packet
    first: float
    last_copy: float
    last: float
    """When it was last known to be active. Counters tell that late."""
    source: _Side = field(default_factory=_Side)
    target: _Side = field(default_factory=_Side)

    @property
    def closed(self) -> bool:
        either, both = self.source.flags | self.target.flags, self.source.flags & self.target.flags
        return bool(either & FLAG_BITS["rst"] or both & FLAG_BITS["fin"])

    def entries(self) -> list[tuple[int, FlowKey]]:
        sides = ((self.source, self.opener.key), (self.target, self.opener.key.reversed()))
        return [(switch, key) for side, key in sides for switch, c in side.switches.items() if c.has_entry]

    def patience(self) -> float:
        if self.closed:
            return CLOSED_SECONDS
        if not self.target.switches:
            return UNANSWERED_SECONDS
        return TCP_IDLE_SECONDS if self.opener.key.protocol == TCP else IDLE_SECONDS


class Tracker:
    def __init__(self) -> None:
        self._flows: dict[FlowKey, Flow] = {}
        self.entries = 0
        self.missed = 0
        """Packets that opened no flow, because MOST_FLOWS were open."""

    def copied(self, switch: int, packet: Packet, now: float) -> bool:
        """Takes a packet that no entry counted. True if the switch should now be given one."""
        if packet.key not in self._flows and packet.key.reversed() not in self._flows:
            if len(self._flows) >= MOST_FLOWS:
                self.missed += 1
                return False
            self._flows[packet.key] = Flow(packet, now, now, now)
        side = self.flagged(packet, now)
        assert side
        count = side.switches.setdefault(switch, _Count())
        count.copies += 1
        count.copied_bytes += packet.frame_bytes
        if count.has_entry:
            return count.copies % _COPIES_BEFORE_RETRY == 0
        count.has_entry = count.copies >= COPIES_BEFORE_ENTRY and self.entries < MOST_ENTRIES
        self.entries += count.has_entry
        return count.has_entry

    def flagged(self, packet: Packet, now: float) -> _Side | None:
        """Takes only the flags of a packet that is counted elsewhere."""
        if (found := self._find(packet.key)) is None:
            return None
        flow, side = found
        side.flags |= packet.tcp_flags
        flow.last_copy = flow.last = now
        return side

    def counted(self, switch: int, key: FlowKey, packets: int, frame_bytes: int, now: float) -> None:
        """Takes an entry's counters."""
        found = self._find(key)
        if found and (count := found[1].switches.get(switch)) and packets > count.packets:
            count.packets, count.bytes, found[0].last = packets, frame_bytes, now

    def take_ended(self, now: float, lag: float) -> list[Flow]:
        """`lag` is how long it can take for a packet to show in the counters that have been read."""
        ended = [
            flow
            for flow in self._flows.values()
            if (quiet := now - flow.last - flow.patience()) >= 0 and (quiet >= lag or not flow.entries())
        ]
        for flow in ended:
            del self._flows[flow.opener.key]
            self.entries -= len(flow.entries())
        return ended

    def _find(self, key: FlowKey) -> tuple[Flow, _Side] | None:
        if flow := self._flows.get(key):
            return flow, flow.source
        flow = self._flows.get(key.reversed())
        return (flow, flow.target) if flow else None


_COLUMNS = {
    "protocol": pl.Int32,
    "src_addr": pl.String,
    "dst_addr": pl.String,
    **dict.fromkeys(("src_port", "dst_port", "icmp_type", "icmp_code"), pl.Int32),
    **dict.fromkeys(("time", "duration"), pl.Float64),
    **dict.fromkeys(
        ("src_flags", "src_packets", "src_bytes", "dst_flags", "dst_packets", "dst_bytes"), pl.Int64
    ),
}


def table_of(flows: Iterable[Flow]) -> pl.DataFrame:
    rows = [
        (
            *flow.opener.key,
            *(flow.opener.icmp_type, flow.opener.icmp_code),
            *(flow.first, max((flow.last_copy if flow.closed else flow.last) - flow.first, 0)),
            *(flow.source.flags, *flow.source.total(), flow.target.flags, *flow.target.total()),
        )
        for flow in flows
    ]
    columns = pl.DataFrame(rows, schema=_COLUMNS, orient="row").to_dict()
    for side in ("src", "dst"):
        columns |= flags_from_bits(side, columns.pop(f"{side}_flags"))
        columns[f"{side}_bytes"] = ip_bytes(
            columns[f"{side}_bytes"], columns[f"{side}_packets"], columns["protocol"]
        )
    return flow_table(**columns)
