"""Takes the frames out of pcap and pcapng files, as the IETF's drafts of those names describe them."""

import struct
from collections.abc import Iterator

from tocsin_detector.flows.errors import FlowError

Frame = tuple[int, int, bytes, int]
"""Milliseconds since 1970, the link type, the bytes that were captured, and the length on the wire."""

# The byte order, and the ticks in a millisecond.
_PCAP = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1_000_000),
    b"\xa1\xb2\x3c\x4d": (">", 1_000_000),
}
_SECTION = b"\x0a\x0d\x0d\x0a"
MAGIC = {**dict.fromkeys(_PCAP, "pcap"), _SECTION: "pcapng"}
_INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET = 1, 2, 3, 6
_RESOLUTION, _OFFSET = 9, 14
_MAX_RECORD_BYTES = 16 << 20
_LAST_MILLISECOND = 2**32 * 1000


class BrokenCaptureError(FlowError):
    """Nothing after this record can be found."""


class Container:
    """Takes a capture in pieces of any size. Captures that were joined end to end are read as one."""

    def __init__(self) -> None:
        self.rest = b""
        """The start of a record whose end has not come yet."""
        self._order = "<"
        self._is_pcap = False
        self._interfaces: list[tuple[int, int, int]] = []
        """Each one's link type, ticks in a second, and seconds to add."""
        self._time = 0

    def frames(self, piece: bytes) -> Iterator[Frame]:
        data, at = self.rest + piece, 0
        try:
            while len(data) - at >= 12:
                magic = data[at : at + 4]
                record = (
                    self._record if magic in _PCAP or (self._is_pcap and magic != _SECTION) else self._block
                )
                size, frame = record(data, at, magic)
                if not size:
                    break
                at += size
                if frame:
                    yield frame
        except (struct.error, IndexError):
            raise BrokenCaptureError from None
        self.rest = data[at:]

    def _record(self, data: bytes, at: int, magic: bytes) -> tuple[int, Frame | None]:
        """The size is 0 if the record is not whole yet."""
        if magic in _PCAP:
            if len(data) - at < 24:
                return 0, None
            self._order, ticks = _PCAP[magic]
            link = struct.unpack_from(self._order + "I", data, at + 20)[0] & 0xFFFF
            self._is_pcap, self._interfaces = True, [(link, ticks * 1000, 0)]
            return 24, None
        if len(data) - at < 16:
            return 0, None
        seconds, fraction, captured, length = struct.unpack_from(self._order + "IIII", data, at)
        if captured > _MAX_RECORD_BYTES or not length:
            raise BrokenCaptureError
        if at + 16 + captured > len(data):
            return 0, None
        link, ticks, _ = self._interfaces[0]
        time = seconds * 1000 + fraction * 1000 // ticks
        return 16 + captured, (time, link, data[at + 16 : at + 16 + captured], length)

    def _block(self, data: bytes, at: int, magic: bytes) -> tuple[int, Frame | None]:
        if magic == _SECTION:
            self._order = "<" if data[at + 8] == 0x4D else ">"
            self._is_pcap, self._interfaces = False, []
        kind, size = struct.unpack_from(self._order + "II", data, at)
        if not 12 <= size <= _MAX_RECORD_BYTES or size % 4:
            raise BrokenCaptureError
        if at + size > len(data):
            return 0, None
        if data[at + size - 4 : at + size] != data[at + 4 : at + 8]:
            raise BrokenCaptureError
        body = data[at + 8 : at + size - 4]
        if kind == _INTERFACE:
            self._add_interface(body)
        elif kind == _SIMPLE_PACKET:
            # It has no time of its own.
            (length,) = struct.unpack_from(self._order + "I", body)
            return size, (self._time, self._interfaces[0][0], body[4 : 4 + length], length)
        elif kind in (_PACKET, _OLD_PACKET):
            layout = self._order + ("IIIII" if kind == _PACKET else "H2xIIII")
            interface, high, low, captured, length = struct.unpack_from(layout, body)
            link, ticks, offset = self._interfaces[interface]
            time = (high << 32 | low) * 1000 // ticks + offset * 1000
            if 0 <= time < _LAST_MILLISECOND:
                self._time = time
            return size, (self._time, link, body[20 : 20 + captured], length)
        return size, None

    def _add_interface(self, body: bytes) -> None:
        ticks, offset, at = 1_000_000, 0, 8
        while at + 4 <= len(body):
            code, size = struct.unpack_from(self._order + "HH", body, at)
            if code == _RESOLUTION:
                ticks = (2 if body[at + 4] & 0x80 else 10) ** (body[at + 4] & 0x7F)
            elif code == _OFFSET:
                (offset,) = struct.unpack_from(self._order + "q", body, at + 4)
            at += 4 + size + -size % 4
        self._interfaces.append((struct.unpack_from(self._order + "H", body)[0], ticks, offset))
