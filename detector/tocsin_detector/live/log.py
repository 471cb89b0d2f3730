"""One followed file, and a place in it that is known by content."""

import gzip
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

HEAD_BYTES = 4096
TAIL_BYTES = 256


class Cursor(BaseModel):
    offset: int = 0
    head: str = ""
    tail: str = ""
    parser: str | None = None
    path: str = ""
    series: str = ""
    seen: float = 0
    """When a file with this content was last found."""


@dataclass
class Found:
    path: Path
    status: os.stat_result
    series: str
    """The same for a log and its rotated forms."""
    live: bool
    """False for a rotated log."""
    named: bool = False


class OpenLog:
    """An open file. It stays readable when it is moved away or deleted."""

    def __init__(self, found: Found) -> None:
        self.found = found
        self.raw = found.path.open("rb", buffering=0)
        self.cursor: Cursor | None = None
        self._unzipped: gzip.GzipFile | None = None
        self._block = (0, b"")

    @property
    def zipped(self) -> bool:
        return os.pread(self.raw.fileno(), 2, 0) == b"\x1f\x8b"

    def read(self, start: int, size: int) -> bytes:
        if not self.zipped:
            return os.pread(self.raw.fileno(), size, start)
        self._unzipped = self._unzipped or gzip.GzipFile(fileobj=self.raw)
        # Seeking back means unzipping from the top, so the end of the last block is served from memory.
        at, block = self._block
        kept = block[start - at : start - at + size] if start >= at else b""
        if len(kept) == size:
            return kept
        self._unzipped.seek(start + len(kept))
        self._block = (start, kept + self._unzipped.read(size - len(kept)))
        return self._block[1]

    def tail(self, offset: int) -> str:
        return digest(self.read(max(offset - TAIL_BYTES, 0), min(offset, TAIL_BYTES)))

    def is_within(self, cursor: Cursor) -> bool:
        """Whether this is a copy, still being made or not, with nothing past the cursor."""
        size = os.fstat(self.raw.fileno()).st_size
        if self.zipped:
            # The trailer holds the unzipped size, which saves unzipping an hour's log to find its end.
            return os.pread(self.raw.fileno(), 4, size - 4) == (cursor.offset % 2**32).to_bytes(4, "little")
        return size < cursor.offset and str(self.found.path) != cursor.path


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
