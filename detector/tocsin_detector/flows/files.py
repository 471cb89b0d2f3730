"""Finds files, and opens them as streams of whole lines."""

import bz2
import glob
import gzip
import lzma
import select
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from backports import zstd

from tocsin_detector.flows.errors import DamagedFileError, FlowError, UnknownFormatError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

BATCH_BYTES = 8 << 20
MAX_LINE_BYTES = 16 << 20
STANDARD_INPUT = Path("-")
_Packing = tuple[str, Callable[[Any], BufferedIOBase]]
_PACKINGS: dict[bytes, _Packing] = {
    b"\x1f\x8b": ("gzip", gzip.open),
    b"BZh": ("bzip2", bz2.open),
    b"\xfd7zX": ("xz", lzma.open),
    # The second is a skippable frame, with which pzstd starts.
    **dict.fromkeys((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), ("zstd", zstd.open)),
}
# A decompressor loses what it had unpacked in the call that meets the damage.
_UNPACKED_BYTES = 64 << 10
_BATCH_LINES = 150_000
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
    alone: bool = False
    """Whether it was named, and nothing else was."""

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
    return [replace(file, alone=file.named and len(files) == 1) for file in files.values()]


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

    def __init__(self, source: BufferedIOBase, pipe: int | None, packing: _Packing | None = None) -> None:
        self._packed, self._pipe, self._unread = source, pipe, b""
        self.packing = packing[0] if packing else None
        self._source = packing[1](source) if packing else source
        self.damaged = False
        """Whether the bytes ended early, because the rest could not be unpacked."""
        start = b""
        while len(start) < _MAGIC_BYTES and (part := self._read_some(_MAGIC_BYTES - len(start))):
            start += part
        self.magic = self._unread = start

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

    def unpacked(self) -> "Stream":
        for magic, packing in _PACKINGS.items():
            if self.magic.startswith(magic):
                return Stream(BufferedReader(self), None, packing)
        return self

    def _read_some(self, size: int) -> bytes:
        data, self._unread = self._unread[:size], self._unread[size:]
        if self.packing:
            return data or (b"" if self.damaged else self._unpack(min(size, _UNPACKED_BYTES)))
        if self._pipe is None:
            return data + self._source.read(size - len(data))
        return data or self._source.read1(size)

    def _unpack(self, size: int) -> bytes:
        try:
            data = self._source.read1(size)
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError):
            self.damaged = True
            return b""
        # bzip2 and xz stop without a word at a later part that starts with damage.
        self.damaged = not data and bool(self._packed.read(1))
        return data


@contextmanager
def opened(file: File) -> Iterator[Stream]:
    """The file's content, unpacked if it is compressed. Damage ends it early, and is raised on leaving."""
    with ExitStack() as stack:
        source = sys.stdin.fileno() if file.path == STANDARD_INPUT else file.path
        raw = stack.enter_context(open(source, "rb", closefd=isinstance(source, Path)))
        stream = Stream(raw, None if raw.seekable() else raw.fileno()).unpacked()
        try:
            yield stream
        except UnknownFormatError:
            if not stream.damaged:
                raise
        if stream.damaged:
            raise DamagedFileError(f"{file.name} is a {stream.packing} file that is cut short or damaged.")


@dataclass(frozen=True)
class Lines:
    data: bytes
    more: bool
    """Whether the next lines follow without a wait."""
    last: bool = False
    """Then `data` is what follows the last newline."""

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord("\n")))

    def pieces(self) -> Iterator["Lines"]:
        """Very short lines would make a batch of millions."""
        if self.count <= _BATCH_LINES:
            yield self
            return
        middle = self.data.rfind(b"\n", 0, len(self.data) // 2) + 1 or self.data.find(b"\n") + 1
        yield from Lines(self.data[:middle], more=True).pieces()
        yield from Lines(self.data[middle:], self.more).pieces()


def iter_lines(stream: Stream, name: str) -> Iterator[Lines]:
    rest = b""
    while True:
        block, more = stream.block()
        if not block:
            yield Lines(b"" if stream.damaged else rest, more=False, last=True)
            return
        end = block.rfind(b"\n") + 1
        if end:
            yield from Lines(b"".join([rest, memoryview(block)[:end]]), more).pieces()
            rest = b""
        rest += block[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise UnknownFormatError(f"{name} has a line of more than {MAX_LINE_BYTES >> 20} MB.")
