"""A private file of records that is only added to, until it is written anew. A crash can tear only the last."""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from tocsin_system.files import replacing

MAGIC = b"tocsin follow 2\n"
_HEAD = struct.Struct("<?I")
"""Whether the record is ticked off, and its compressed length."""
_SLACK_BYTES = 4 << 20


class RecordFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._last = self._end = 0
        self._longest = -1

    @property
    def wants_rewriting(self) -> bool:
        """At first, and then when it has doubled. So rewriting never costs much more than the adding did."""
        return self._end > self._longest or not self._path.exists()

    def read(self) -> Iterator[tuple[bytes, bool]]:
        """Each record, and whether it is ticked off. Raises ValueError if the file is damaged."""
        content, at = self._path.read_bytes(), len(MAGIC)
        if not content.startswith(MAGIC):
            raise ValueError("it is not a journal")
        while at + _HEAD.size <= len(content):
            ticked, length = _HEAD.unpack_from(content, at)
            start, at = at + _HEAD.size, at + _HEAD.size + length
            try:
                record = zlib.decompress(content[start:at])
            except zlib.error as error:
                # After a power cut, what was not yet written may read as zeros.
                if content[at:].strip(b"\0"):
                    raise ValueError("a record is damaged") from error
                return
            yield record, ticked

    def rewrite(self, records: Iterable[bytes]) -> None:
        with replacing(self._path, 0o600) as file:
            file.write(MAGIC)
            for record in records:
                self._last = file.tell()
                file.write(_framed(record))
            self._end = file.tell()
        self._longest = 2 * self._end + _SLACK_BYTES

    def add(self, record: bytes) -> None:
        self._put(self._end, frame := _framed(record))
        self._last, self._end = self._end, self._end + len(frame)

    def tick(self) -> None:
        """Ticks off the last record. It is done in place, so that it works on a full disk."""
        self._put(self._last, b"\1")

    def _put(self, offset: int, data: bytes) -> None:
        try:
            with self._path.open("r+b") as file:
                file.seek(offset)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error


def _framed(record: bytes) -> bytes:
    packed = zlib.compress(record, 1)
    return _HEAD.pack(False, len(packed)) + packed
