"""Counts packets into flows."""

import socket
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count

import polars as pl

from tocsin_detector.flows.batch import Flows, Tally
from tocsin_detector.flows.packets.headers import DAMAGED, IpPacket, Step, decode_frame
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import (
    ECHO_REPLIES,
    FLAG_BITS,
    LONGEST_FLOW_SECONDS,
    flags_from_bits,
    flow_table,
)

MAX_OPEN_FLOWS = 100_000
"""Past this, the flow that has been quiet longest ends early, so that a scan cannot fill the memory."""
_SYN, _RST, _ACK = FLAG_BITS["syn"], FLAG_BITS["rst"], 0x10
_COLUMNS = {
    "number": pl.Int64,
    **dict.fromkeys(("time", "duration"), pl.Float64),
    **dict.fromkeys(("src_addr", "dst_addr"), pl.String),
    **dict.fromkeys(("src_port", "dst_port", "protocol"), pl.Int64),
    **{f"{side}_{name}": pl.Int64 for side in ("src", "dst") for name in ("packets", "bytes", "flags")},
}


@dataclass(slots=True)
class _Side:
    packets: int = 0
    size: int = 0
    flags: int = 0
    last: tuple[bytes, bytes] = (b"", b"")
    """In a capture of all interfaces: the latest packet's link header, and the start of its content."""


@dataclass(slots=True)
class _OpenFlow:
    number: int
    """Orders the flows that start in the same millisecond."""
    opener: IpPacket
    first: int
    last: int
    sent: _Side = field(default_factory=_Side)
    received: _Side = field(default_factory=_Side)
    goes_on: bool = False
    """Whether it had a packet that is neither SYN nor reset."""


class Meter:
    """Times are milliseconds since 1970."""

    def __init__(self, kind: str, idle_seconds: float) -> None:
        self.tally = Tally()
        self._kind, self._idle = kind, int(idle_seconds * 1000)
        self._open: OrderedDict[tuple[object, ...], _OpenFlow] = OrderedDict()
        self._rows: list[tuple[object, ...]] = []
        self._now, self._numbers = 0, count()

    @property
    def ended_flows(self) -> int:
        return len(self._rows)

    def add(self, time: int, link: Step, data: bytes, length: int, *, cooked: bool = False) -> None:
        """A `cooked` capture shows a packet once on each interface that it crosses."""
        packet = decode_frame(link, data, length)
        if isinstance(packet, str):
            if packet == DAMAGED:
                self.tally.skip(packet, 0)
            else:
                self.tally.others[packet] += 1
            return
        if time < self._now - self._idle:
            # The clock was set back, or another capture follows.
            self._end_all()
            self._now = time
        self.advance(time)
        flow = self._flow_of(packet)
        opener = flow.opener
        side = flow.sent if packet.src == opener.src and packet.src_port == opener.src_port else flow.received
        if cooked:
            before, side.last = side.last, (data[:16], data[packet.payload : packet.payload + 32])
            if before[1] == side.last[1] and before[0] != side.last[0] and before[0]:
                self.tally.others["copies of a packet on another interface"] += 1
                return
        side.packets += 1
        side.size += packet.size
        side.flags |= packet.flags
        flow.last = self._now
        flow.goes_on = flow.goes_on or not packet.flags & (_SYN | _RST)

    def advance(self, time: int) -> None:
        """Moves the clock on, which ends the flows that have fallen silent."""
        if time > self._now:
            self._now = time
            while self._open and time - next(iter(self._open.values())).last >= self._idle:
                self._end(self._open.popitem(last=False)[1])

    def take(self, *, everything: bool = False) -> Flows:
        if everything:
            self._end_all()
        frame = pl.DataFrame(self._rows, schema=_COLUMNS, orient="row").sort("time", "number")
        table = flow_table(
            **frame.drop("number", "src_flags", "dst_flags").to_dict(),
            icmp_type=frame["src_port"],
            icmp_code=frame["dst_port"],
            **flags_from_bits("src", frame["src_flags"]),
            **flags_from_bits("dst", frame["dst_flags"]),
        )
        flows = Flows(self._kind, FLOW, table, self.tally, int(table["packets"].sum()))
        self._rows, self.tally = [], Tally()
        return flows

    def _flow_of(self, packet: IpPacket) -> _OpenFlow:
        src, dst, protocol, src_port, dst_port = packet[:5]
        key: tuple[object, ...]
        if protocol in ECHO_REPLIES:
            request, reply = ECHO_REPLIES[protocol]
            key = (dst, src, protocol, request, dst_port) if src_port == reply else packet[:5]
        else:
            key = (
                packet[:5] if (src, src_port) < (dst, dst_port) else (dst, src, protocol, dst_port, src_port)
            )
        flow = self._open.get(key)
        if flow is None:
            flow = self._open[key] = _OpenFlow(next(self._numbers), packet, self._now, self._now)
            if len(self._open) > MAX_OPEN_FLOWS:
                self._end(self._open.popitem(last=False)[1])
            return flow
        self._open.move_to_end(key)
        if self._now - flow.first >= LONGEST_FLOW_SECONDS * 1000:
            self._end(flow)
            # The next slice keeps the direction and the handshake, whichever side speaks first in it.
            sides = _Side(flags=flow.sent.flags & _SYN), _Side(flags=flow.received.flags & _SYN)
            flow = self._open[key] = _OpenFlow(next(self._numbers), flow.opener, self._now, self._now, *sides)
        return flow

    def _end_all(self) -> None:
        while self._open:
            self._end(self._open.popitem(last=False)[1])

    def _end(self, flow: _OpenFlow) -> None:
        src, dst, protocol, src_port, dst_port, flags = flow.opener[:6]
        sent, received = flow.sent, flow.received
        if flags & _SYN and flags & _ACK and flow.goes_on:
            # The capture missed the SYN. A SYN-ACK that leads nowhere may be a probe, and stays its sender's.
            src, dst, src_port, dst_port, sent, received = dst, src, dst_port, src_port, received, sent
            sent.flags |= _SYN
        family = socket.AF_INET if len(src) == 4 else socket.AF_INET6
        self._rows.append(
            (
                *(flow.number, flow.first / 1000, (flow.last - flow.first) / 1000),
                *(socket.inet_ntop(family, src), socket.inet_ntop(family, dst), src_port, dst_port, protocol),
                *(sent.packets, sent.size, sent.flags, received.packets, received.size, received.flags),
            )
        )
