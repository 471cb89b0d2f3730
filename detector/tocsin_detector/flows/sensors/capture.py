"""Packet captures and live interfaces, metered by NFStream.

NFStream's meter is driven here directly. Its `NFStreamer` would fork workers, pickle each flow, pin this
process to one core, and say nothing of a capture that is cut short.
"""

import ctypes
import os
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BufferedIOBase
from typing import Any

import polars as pl

from tocsin_detector.flows.batch import Flows, Tally
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.flows.sensors.neutral import ECHO_REPLIES, FLAG_BITS, flow_table
from tocsin_detector.flows.settings import InputSettings

MAGIC = {
    **dict.fromkeys(
        (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d"), "pcap"
    ),
    b"\x0a\x0d\x0d\x0a": "pcapng",
}
MAX_OPEN_FLOWS = 100_000
"""Past this, the flow that has been quiet longest ends early, so that a scan cannot fill the memory."""
_BATCH_FLOWS = 20_000
_LIVE_BATCH_SECONDS = 0.5
_POLL_SECONDS = 0.02
# The kernel hands packets over in blocks, which may wait for a second to fill.
_KERNEL_DELAY_SECONDS = 1.5
_LIVE_BUFFER_BYTES = 32 << 20
_ACTIVE_MILLISECONDS = 1_800_000
_SNAPSHOT_BYTES = 256
_COUNT_IP_BYTES = 1
_PACKET, _NOT_IP, _ERROR, _END = 1, 0, -1, -2
_COLUMNS = (
    *(
        "time",
        "duration",
        "src_addr",
        "dst_addr",
        "src_port",
        "dst_port",
        "protocol",
        "icmp_type",
        "icmp_code",
    ),
    *(f"{side}_{name}" for side in ("src", "dst") for name in ("packets", "bytes", *FLAG_BITS)),
)


def iter_capture(stream: BufferedIOBase, name: str, kind: str, settings: InputSettings) -> Iterator[Flows]:
    """The stream goes through a pipe, as libpcap reads neither gzip nor a Python file."""
    meter = _Meter(name, kind, settings)
    outlet, inlet = os.pipe()

    def pour() -> None:
        with suppress(BrokenPipeError), os.fdopen(inlet, "wb") as pipe:
            shutil.copyfileobj(stream, pipe)

    with ThreadPoolExecutor(1) as pool:
        pouring = pool.submit(pour)
        try:
            meter.open(f"/dev/fd/{outlet}", live=False)
            while meter.read_packet() not in (_ERROR, _END):
                if meter.ended_flows >= _BATCH_FLOWS:
                    yield meter.take()
        finally:
            meter.close()
            os.close(outlet)
        pouring.result()
    yield meter.take(everything=True)


def meter_interface(interface: str, settings: InputSettings, seconds: float | None) -> Iterator[Flows]:
    meter = _Meter(f"The interface {interface}", "interface", settings)
    if interface not in _interfaces():
        raise FlowError(f"There is no interface '{interface}'; this machine has {', '.join(_interfaces())}.")
    started = taken = time.monotonic()
    try:
        meter.open(interface, live=True)
        while seconds is None or time.monotonic() - started < seconds:
            is_quiet = meter.read_packet() in (_ERROR, _END)
            if is_quiet:
                # Packets move the meter's clock, so on a silent interface the wall clock has to.
                meter.end_idle_flows(int((time.time() - _KERNEL_DELAY_SECONDS) * 1000))
                time.sleep(_POLL_SECONDS)
            if time.monotonic() - taken >= _LIVE_BATCH_SECONDS or meter.ended_flows >= _BATCH_FLOWS:
                if interface not in _interfaces():
                    raise FlowError(f"There is no interface {interface} any more.")
                meter.count_drops()
                yield meter.take()
                taken = time.monotonic()
        meter.count_drops()
    finally:
        meter.close()
    yield meter.take(everything=True)


def _interfaces() -> list[str]:
    return [name for _, name in socket.if_nameindex()]


class _Meter:
    def __init__(self, name: str, kind: str, settings: InputSettings) -> None:
        try:
            from nfstream import engine, meter
        except ImportError:
            raise FlowError(f"{name} needs NFStream to be read: pip install 'tocsin[pcap]'.") from None
        self._engine, self._nfstream = engine, meter
        self._ffi, self._lib = engine.create_engine()
        self._name, self._kind = name, kind
        self._idle = int(settings.capture_idle_seconds * 1000)
        self._open_flows = meter.NFCache()
        self._capture: Any = None
        self._mode = self._now = self._dropped = 0
        self._rows: list[tuple[object, ...]] = []
        self._tally = Tally()
        self._options = {
            "udps": (),
            "sync": False,
            "n_dissections": 0,
            "statistics": True,
            "splt": 0,
            "ffi": self._ffi,
            "lib": self._lib,
            "dissector": self._ffi.NULL,
        }

    @property
    def ended_flows(self) -> int:
        return len(self._rows)

    def open(self, source: str, *, live: bool) -> None:
        self._mode = int(live)
        error = self._ffi.new("char[256]")
        capture = self._engine.setup_capture(
            self._ffi,
            self._lib,
            source,
            _SNAPSHOT_BYTES,
            True,
            self._mode,
            error,
            os.getpid() & 0xFFFF,
            _LIVE_BUFFER_BYTES * live,
        )
        if capture is None or not self._engine.activate_capture(capture, self._lib, error, None, self._mode):
            reason = self._ffi.string(error).decode(errors="replace").strip(" .")
            advice = "; it must be up, and capturing needs root or CAP_NET_RAW" if live else ""
            raise FlowError(f"{self._name} cannot be read ({reason}){advice}.")
        self._capture = capture
        if live:
            # Or a silent interface would block for ever. NFStream links libpcap in, but does not wrap this.
            libpcap = ctypes.CDLL(sys.modules["_lib_engine"].__file__)
            handle = ctypes.c_void_p(int(self._ffi.cast("uintptr_t", capture)))
            if libpcap.pcap_setnonblock(handle, 1, ctypes.create_string_buffer(256)):
                raise FlowError(f"{self._name} cannot be read without blocking.")

    def close(self) -> None:
        if self._capture is not None:
            self._lib.capture_close(self._capture)
            self._capture = None

    def read_packet(self) -> int:
        packet = self._ffi.new("struct nf_packet *")
        status: int = self._lib.capture_next(self._capture, packet, True, 1, 0, self._mode)
        if status == _PACKET:
            self._meter(packet)
        elif status == _NOT_IP:
            self._tally.others["packets that are not IP, or are later fragments"] += 1
        elif status == _ERROR and not self._mode:
            self._tally.skip("the capture is cut short or damaged, and is read only that far", 0)
        return status

    def count_drops(self) -> None:
        statistics = self._ffi.new("struct nf_stat *")
        self._lib.capture_stats(self._capture, statistics, self._mode)
        if statistics.dropped > self._dropped:
            self._tally.skip("packets came faster than they were read", 0, statistics.dropped - self._dropped)
            self._dropped = statistics.dropped

    def end_idle_flows(self, now: int) -> None:
        while self._nfstream.meter_scan(now, self._open_flows, self._idle, self, **self._options):
            pass

    def put(self, flow: Any) -> None:
        """NFStream calls this with each flow that has ended."""
        icmp = _icmp_of(flow.protocol, flow.src_port, flow.dst_port)
        counters = [
            getattr(flow, f"{side}_{name}")
            for side in ("src2dst", "dst2src")
            for name in ("packets", "bytes", *(f"{flag}_packets" for flag in FLAG_BITS))
        ]
        times = flow.bidirectional_first_seen_ms / 1000, flow.bidirectional_duration_ms / 1000
        ends = flow.src_ip, flow.dst_ip, flow.src_port, flow.dst_port, flow.protocol
        self._rows.append((*times, *ends, *icmp, *counters))

    def take(self, *, everything: bool = False) -> Flows:
        if everything:
            self._nfstream.meter_cleanup(self._open_flows, self, **self._options)
        types = {
            name: pl.Int64() if FLOW_COLUMNS[name] == pl.Boolean else FLOW_COLUMNS[name] for name in _COLUMNS
        }
        frame = pl.DataFrame(self._rows, schema=types, orient="row").sort("time", maintain_order=True)
        table = flow_table(**{column.name: column.cast(FLOW_COLUMNS[column.name]) for column in frame})
        flows = Flows(self._kind, FLOW, table, self._tally, int(table["packets"].sum()))
        self._rows, self._tally = [], Tally()
        return flows

    def _meter(self, packet: Any) -> None:
        # The meter subtracts unsigned times, so they must not go back.
        packet.time = max(packet.time, self._now)
        if packet.time > self._now:
            self._now = packet.time
            self.end_idle_flows(self._now)
        if packet.protocol in ECHO_REPLIES:
            self._put_icmp_in_ports(packet)
        self._nfstream.consume(
            packet,
            self._open_flows,
            _ACTIVE_MILLISECONDS,
            self._idle,
            self,
            accounting_mode=_COUNT_IP_BYTES,
            decode_tunnels=True,
            system_visibility_mode=0,
            **self._options,
        )
        if len(self._open_flows) > MAX_OPEN_FLOWS:
            self.put(self._open_flows.pop(self._open_flows.get_lru_key()).expire(**self._options))

    def _put_icmp_in_ports(self, packet: Any) -> None:
        """NFStream keeps no ICMP type, and would make one flow of all ICMP between two hosts."""
        data = bytes(self._ffi.buffer(packet.ip_content, min(packet.ip_content_len, 128)))
        offset = (data[0] & 15) * 4 if packet.ip_version == 4 else 40
        if packet.ip_version == 6 and len(data) > 41 and data[6] != packet.protocol:
            offset += (data[41] + 1) * 8
        if len(data) >= offset + 2:
            kind, code = data[offset : offset + 2]
            request, reply = ECHO_REPLIES[packet.protocol]
            # An echo and its reply mirror each other's ports, and so meet in one flow.
            packet.src_port, packet.dst_port = (
                kind + 1,
                {request: reply + 1, reply: request + 1}.get(kind, 512 + code),
            )


def _icmp_of(protocol: int, src_port: int, dst_port: int) -> tuple[int | None, int | None]:
    if protocol not in ECHO_REPLIES or not src_port:
        return None, None
    return src_port - 1, max(0, dst_port - 512)
