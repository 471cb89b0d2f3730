"""Reads a log on from a place that is known by content, so that it holds in a renamed or compressed copy too."""

import os
import time
import zlib
from collections.abc import Iterator
from io import BufferedReader
from typing import Any

from pydantic import BaseModel

from tocsin_detector.flows.errors import DamagedFileError, FlowError
from tocsin_detector.flows.files import BATCH_BYTES, MAX_LINE_BYTES, File, opened

HEAD_BYTES = 64 << 10
_TAIL_BYTES = 4096
_FEWEST_LINES = 50
_SETTLE_SECONDS = 60
"""Until a file has been left alone for this long, a last line with no end may still be being written."""


class Place(BaseModel):
    offset: int = 0
    whole: int = 0
    """The CRC of all that comes before the offset."""
    tail: int = 0
    """That of the last of it."""


class OtherContent(Exception):
    """What comes before the place in this file is not what was read."""


class Shorter(OtherContent):
    """The file ends before the place."""


class Unfinished(Exception):
    """The rest cannot be read now: the last line has no end yet, or the file was rotated meanwhile."""


def head_of(file: File) -> bytes:
    head = b""
    try:
        with opened(file) as stream:
            head = BufferedReader(stream).read(HEAD_BYTES)
    except DamagedFileError:
        # So little might not be enough to know the log by.
        if head.count(b"\n") < _FEWEST_LINES:
            raise
    return head


def read_on(file: File, size: int, place: Place) -> Iterator[bytes]:
    """Whole lines, and at last a line with no end. `place` covers each block as it is yielded. A plain file is
    read up to `size`. Blocks are empty while the place is being looked for, so that the caller can pause."""
    with file.path.open("rb") as raw, opened(file) as stream:
        source: BufferedReader[Any] = BufferedReader(stream)
        plain = not stream.packing
        if plain and size > place.offset:
            source = raw
            source.seek(max(place.offset - _TAIL_BYTES, 0))
            if zlib.crc32(tail := source.read(min(place.offset, _TAIL_BYTES))) != place.tail:
                raise OtherContent
        else:
            # A compressed file has no way in but its top, and one that changed without growing may be edited anywhere.
            left, whole, tail = place.offset, 0, b""
            while left:
                if not (block := source.read(min(left, BATCH_BYTES))):
                    if stream.damaged:
                        return
                    raise Shorter
                left, whole, tail = left - len(block), zlib.crc32(block, whole), _tail(tail, block)
                yield b""
            if whole != place.whole:
                raise OtherContent
        while block := source.read(max(min(size - place.offset, BATCH_BYTES), 0) if plain else BATCH_BYTES):
            if not block.endswith(b"\n"):
                block += source.readline(MAX_LINE_BYTES)
            end = block.rfind(b"\n") + 1
            if len(block) - end >= MAX_LINE_BYTES:
                raise FlowError(f"{file.name} has a line of more than {MAX_LINE_BYTES >> 20} MB.")
            for part in filter(None, (block[:end], b"" if stream.damaged else block[end:])):
                if plain and not part.endswith(b"\n") and not _settled(raw):
                    raise Unfinished
                tail = _tail(tail, part)
                place.offset, place.tail = place.offset + len(part), zlib.crc32(tail)
                place.whole = zlib.crc32(part, place.whole)
                yield part
                if plain and os.pread(raw.fileno(), len(tail), place.offset - len(tail)) != tail:
                    raise Unfinished


def _tail(earlier: bytes, block: bytes) -> bytes:
    return (earlier + block[-_TAIL_BYTES:])[-_TAIL_BYTES:]


def _settled(file: BufferedReader) -> bool:
    return abs(time.time() - os.fstat(file.fileno()).st_mtime) > _SETTLE_SECONDS
