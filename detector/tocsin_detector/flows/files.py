"""Finds files, and opens them as streams of whole lines."""

import glob
import gzip
import select
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import TYPE_CHECKING

from tocsin_detector.flows.errors import FlowError, UnknownFormatError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

BATCH_BYTES = 8 << 20
MAX_LINE_BYTES = 16 << 20
STANDARD_INPUT = Path("-")
_GZIP = b"\x1f\x8b"
_MAGIC_BYTES = 4

Sources = str | Path | Sequence[str | Path]
"""Files, directories or globs; "-" is standard input."""


@dataclass(frozen=True)
class File:
    path: Path
    named: bool
    """False if it was only found in a directory or by a glob, and so need not hold flows."""
    alias: str = ""
    """What messages and alerts call it, if not its path."""

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else self.alias or str(self.path)

    @property
    def rereadable(self) -> bool:
        return self.path != STANDARD_INPUT and self.path.is_file()


def find_files(sources: Sources) -> list[File]:
    """In the order given, directories sorted by name. A file that is reached twice is listed once."""
    files: dict[Path, File] = {}
    for path in map(Path, [sources] if isinstance(sources, str | Path) else sources):
        if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
            files[path.resolve()] = File(path, named=True)
            continue
        matches = [path] if path.is_dir() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise FlowError(f"{path}: no such file or directory.")
        for match in matches:
            for found in _walk(match, set()):
                files.setdefault(found.resolve(), File(found, named=False))
    return list(files.values())


def _walk(path: Path, visited: set[Path]) -> Iterator[Path]:
    """Follows links, as Zeek's `current` is one."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in visited:
        visited.add(path.resolve())
        for child in sorted(path.iterdir()):
            if not child.name.startswith("."):
                yield from _walk(child, visited)


class Stream(RawIOBase):
    """Bytes whose start can be looked at before they are read, even from a pipe."""

    def __init__(self, source: BufferedIOBase, pipe: int | None) -> None:
        self._source = source
        self._pipe = pipe
        self.magic = self._unread = source.read(_MAGIC_BYTES)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._read_some(len(view))
        view[: len(data)] = data
        return len(data)

    def block(self) -> tuple[bytes, bool]:
        """Up to a batch of bytes, and whether more can be had at once. A quiet pipe ends a block early."""
        parts, size = [], 0
        while size < BATCH_BYTES and (part := self._read_some(BATCH_BYTES - size)):
            parts.append(part)
            size += len(part)
            if self._pipe is not None and not select.select([self._pipe], [], [], 0.1)[0]:
                return b"".join(parts), False
        return b"".join(parts), True

    def gunzipped(self) -> "Stream":
        return Stream(gzip.GzipFile(fileobj=BufferedReader(self)), None)

    def _read_some(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        if self._pipe is None:
            return data + self._source.read(size - len(data))
        return data or self._source.read1(size)


@contextmanager
def opened(file: File) -> Iterator[Stream]:
    """The file's content, unzipped if it is gzip."""
    with ExitStack() as stack:
        source = sys.stdin.fileno() if file.path == STANDARD_INPUT else file.path
        raw = stack.enter_context(open(source, "rb", closefd=isinstance(source, Path)))
        try:
            stream = Stream(raw, None if raw.seekable() else raw.fileno())
            yield stream.gunzipped() if stream.magic.startswith(_GZIP) else stream
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise FlowError(f"{file.name} is a gzip file that is cut short or damaged.") from None


@dataclass(frozen=True)
class Lines:
    data: bytes
    more: bool
    """Whether the next lines follow without a wait."""
    last: bool = False
    """Then `data` is what follows the last newline."""


def iter_lines(stream: Stream, name: str) -> Iterator[Lines]:
    rest = b""
    while True:
        block, more = stream.block()
        if not block:
            yield Lines(rest, more=False, last=True)
            return
        end = block.rfind(b"\n") + 1
        if end:
            yield Lines(b"".join([rest, memoryview(block)[:end]]), more)
            rest = b""
        rest += block[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise UnknownFormatError(f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MB.")
