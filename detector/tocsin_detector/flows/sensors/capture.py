"""Packet captures and live interfaces."""

import errno
import select
import socket
import struct
import time
from collections.abc import Iterator

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.errors import FlowError, UnknownFormatError
from tocsin_detector.flows.files import Stream
from tocsin_detector.flows.packets.containers import MAGIC, BrokenCaptureError, Container
from tocsin_detector.flows.packets.headers import COOKED_LINKS, LINKS, announced
from tocsin_detector.flows.packets.meter import Meter
from tocsin_detector.flows.settings import InputSettings

__all__ = ["MAGIC", "iter_capture", "meter_interface"]

_BATCH_FLOWS = 20_000
_LIVE_BATCH_SECONDS = 0.5
_POLL_SECONDS = 0.1
_LIVE_BUFFER_BYTES = 32 << 20
_SNAPSHOT_BYTES = 512
_SHORTEST_HEADER = 24
# From packet(7) and socket(7); Python does not name these.
_ALL_PROTOCOLS, _LOOPBACK_HARDWARE = 3, 772
_SOL_PACKET, _ADD_MEMBERSHIP, _PROMISCUOUS, _STATISTICS = 263, 1, 1, 6
_SO_TIMESTAMP, _SO_RCVBUFFORCE = 29, 33
_TIMEVAL = struct.Struct("ll")


def iter_capture(stream: Stream, name: str, kind: str, settings: InputSettings) -> Iterator[Flows]:
    meter, container, size = Meter(kind, settings.capture_idle_seconds), Container(), 0
    try:
        while (block := stream.block())[0]:
            piece, more = block
            size += len(piece)
            for moment, link, data, length in container.frames(piece):
                if link not in LINKS:
                    meter.tally.skip(f"the link type {link} is not one that Tocsin reads", 0)
                    continue
                meter.add(moment, LINKS[link], data, length, cooked=link in COOKED_LINKS)
                if meter.ended_flows >= _BATCH_FLOWS:
                    yield meter.take()
            if not more and meter.ended_flows:
                yield meter.take()
        if size < _SHORTEST_HEADER:
            raise UnknownFormatError(f"{name} cannot be read: the capture ends inside its header.")
        if container.rest and not stream.damaged:
            raise BrokenCaptureError
    except BrokenCaptureError:
        meter.tally.skip("the capture is cut short or damaged, and is read only that far", 0)
    yield meter.take(everything=True)


def meter_interface(interface: str, settings: InputSettings, seconds: float | None) -> Iterator[Flows]:
    if interface not in _interfaces():
        raise FlowError(f"There is no interface '{interface}'; this machine has {', '.join(_interfaces())}.")
    meter, buffer = Meter("interface", settings.capture_idle_seconds), bytearray(_SNAPSHOT_BYTES)
    started = taken = time.monotonic()
    with _listen(interface) as tap:
        while seconds is None or time.monotonic() - started < seconds:
            if not _receive(tap, buffer, meter):
                # Packets move the meter's clock, so on a silent interface the wall clock has to.
                meter.advance(int((time.time() - _POLL_SECONDS) * 1000))
                select.select([tap], [], [], _POLL_SECONDS)
            if time.monotonic() - taken >= _LIVE_BATCH_SECONDS or meter.ended_flows >= _BATCH_FLOWS:
                if interface not in _interfaces():
                    raise FlowError(f"There is no interface {interface} any more.")
                _count_drops(tap, meter)
                yield meter.take()
                taken = time.monotonic()
        _count_drops(tap, meter)
    yield meter.take(everything=True)


def _interfaces() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


def _listen(interface: str) -> socket.socket:
    if not hasattr(socket, "AF_PACKET"):
        raise FlowError(f"Only Linux can capture; elsewhere, pipe in 'tcpdump -U -w - -i {interface}'.")
    tap = None
    try:
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        try:
            tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _LIVE_BUFFER_BYTES)
        except PermissionError:
            tap.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _LIVE_BUFFER_BYTES)
        tap.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        tap.bind((interface, _ALL_PROTOCOLS))
        membership = struct.pack("iHH8x", socket.if_nametoindex(interface), _PROMISCUOUS, 0)
        tap.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        if code := tap.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, "it is down")
    except OSError as error:
        if tap:
            tap.close()
        raise FlowError(
            f"The interface {interface} cannot be read ({error.strerror}); "
            "it must be up, and capturing needs root or CAP_NET_RAW."
        ) from None
    tap.setblocking(False)
    return tap


def _receive(tap: socket.socket, buffer: bytearray, meter: Meter) -> bool:
    """False if no packet is waiting."""
    try:
        length, stamps, _, address = tap.recvmsg_into([buffer], 64, socket.MSG_TRUNC)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENETDOWN):
            return False
        raise
    _, kind, way, hardware, _ = address
    # The loopback shows each packet twice, as it leaves and as it arrives.
    if hardware != _LOOPBACK_HARDWARE or way != socket.PACKET_OUTGOING:
        seconds, microseconds = _TIMEVAL.unpack(stamps[0][2])
        meter.add(seconds * 1000 + microseconds // 1000, announced(kind), bytes(buffer[:length]), length)
    return True


def _count_drops(tap: socket.socket, meter: Meter) -> None:
    _, dropped = struct.unpack("II", tap.getsockopt(_SOL_PACKET, _STATISTICS, 8))
    if dropped:
        meter.tally.skip("packets came faster than they were read", 0, dropped)
