"""Reads growing logs exactly once, however they are rotated.

A log is known by its content, not its name or inode: a cursor holds a hash of the log's first bytes and
of those just before its offset. So a log that was renamed, copied and truncated, or gzipped, even while
nothing was running, is taken up where it was left, and a new log under an old name starts at its top.
"""

import glob
import gzip
import math
import os
import re
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel, Field

from tocsin_detector.errors import DetectorError
from tocsin_detector.flows.errors import FlowError, UnknownFormatError
from tocsin_detector.flows.files import BATCH_BYTES, find_files
from tocsin_detector.live.log import HEAD_BYTES, TAIL_BYTES, Cursor, Found, OpenLog, digest

_SETTLE_SECONDS = 10.0
"""How long a sensor may go on writing to a log that has been rotated."""
_MEMORY_SECONDS = 86_400.0
_QUICK_SCAN_SECONDS = 0.05

Batch = TypeVar("Batch", covariant=True)


class Reader(Protocol[Batch]):
    """Makes something of one log's lines."""

    def check_start(self, text: bytes) -> None:
        """Raises UnknownFormatError if a log that starts like this cannot be read."""

    def feed(self, lines: bytes, /) -> Batch | None: ...

    def finish(self, rest: bytes, /) -> Batch | None:
        """Takes a last line that has no end."""

    def state(self) -> str | None: ...


class Position(BaseModel):
    cursors: list[Cursor] = []
    since: float = Field(default_factory=time.time)
    """Rotated logs that were last written before this are history, and are left alone."""


def _series(path: Path) -> str:
    return str(path.with_name(re.split(r"\.|-\d", path.name)[0] or path.name))


class LogFollower(Generic[Batch]):
    def __init__(
        self,
        sources: Sequence[Path],
        archives: Sequence[Path],
        reader: Callable[[str, str | None], Reader[Batch]],
        progress: Position | None,
        notify: Callable[[str], None],
        backlog: float = math.inf,
    ) -> None:
        """`archives` are directories to which the sensor moves its rotated logs. `reader` takes a log's name
        and a saved state. Of a log that is further behind than `backlog` bytes, only the end is read."""
        if progress is None:
            find_files([path for path in (*sources, *archives) if not glob.has_magic(str(path))])
        if odd := [path for path in sources if path.exists() and not (path.is_file() or path.is_dir())]:
            raise DetectorError(f"{odd[0]} is not a file; read a pipe without --follow.")
        self.progress = progress or Position()
        self._sources, self._archives = [path.absolute() for path in sources], archives
        self._reader, self._notify, self._backlog = reader, notify, backlog
        self._open: dict[tuple[int, int], OpenLog] = {}
        self._done: dict[tuple[int, int], tuple[tuple[int, int], Cursor | None]] = {}
        self._passed_over: set[Path] = set()
        self._next_scan = 0.0

    def poll(self) -> Iterator[Batch]:
        """What has been written since the last call. `progress` covers each batch as it is yielded."""
        started = time.time()
        found = self._scan() if started >= self._next_scan else None
        if found is None:
            due = {key: log.found for key, log in self._open.items()}
        else:
            # A large archive is slow to list, and must not hold up the live logs.
            spent = time.time() - started
            self._next_scan = started + 10 * spent if spent > _QUICK_SCAN_SECONDS else 0
            due = {key: replace(log.found, live=False) for key, log in self._open.items()} | found
        for key, file in sorted(due.items(), key=lambda item: (item[1].live, item[1].status.st_mtime)):
            yield from self._visit(key, file)
        if found is not None:
            self._forget(started, found)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].raw.close()

    def _scan(self) -> dict[tuple[int, int], Found]:
        paths: dict[Path, tuple[str, bool, bool]] = {}
        for source in self._sources:
            with suppress(FlowError, FileNotFoundError):
                paths |= {file.path: (_series(file.path), True, file.named) for file in find_files(source)}
        archived = [path for archive in self._archives for path in archive.rglob("*")]
        for source in self._sources:
            if source.is_dir() or glob.has_magic(str(source)):
                rotated = {path: _series(source / path.name) for path in archived}
            else:
                name = re.compile(rf"{re.escape(source.stem)}({re.escape(source.suffix)})?[._-](\d|old|gz$)")
                places = (*source.parent.glob("*"), *archived)
                rotated = {path: _series(source) for path in places if name.match(path.name)}
            paths = {path: (series, False, False) for path, series in rotated.items()} | paths
        found: dict[tuple[int, int], Found] = {}
        for path, role in paths.items():
            with suppress(FileNotFoundError):
                status = path.stat()
                if path.is_file():
                    found.setdefault((status.st_dev, status.st_ino), Found(path, status, *role))
        return found

    def _visit(self, key: tuple[int, int], file: Found) -> Iterator[Batch]:
        signature = (file.status.st_size, file.status.st_mtime_ns)
        if key not in self._open and key in self._done and self._done[key][0] == signature:
            return
        log = self._open.get(key)
        try:
            log = self._open[key] = log or OpenLog(file)
            log.found = file
            quiet = time.time() - os.fstat(log.raw.fileno()).st_mtime > _SETTLE_SECONDS
            complete = log.zipped or (quiet and not file.live)
            yield from self._read(log, complete)
            if not complete and (file.named or not quiet):
                return
        except (FileNotFoundError, EOFError):
            pass  # Moved, or still being zipped: it is tried again when it changes.
        except (UnknownFormatError, gzip.BadGzipFile, zlib.error, PermissionError) as error:
            sentence = str(error) if isinstance(error, DetectorError) else f"{file.path}: {error}."
            if file.named and file.live:
                raise FlowError(sentence) from error
            if file.path not in self._passed_over:
                self._passed_over.add(file.path)
                self._notify(f"Passed over: {sentence}")
        self._done[key] = (signature, log.cursor if log else None)
        if log:
            self._open.pop(key).raw.close()

    def _read(self, log: OpenLog, complete: bool) -> Iterator[Batch]:
        name = str(log.found.path)
        cursor = self._cursor_of(log)
        if cursor is None:
            return
        # Up to its size now, so that a busy log cannot starve the others.
        end = float("inf") if log.zipped else os.fstat(log.raw.fileno()).st_size
        reader = self._reader(name, cursor.parser) if cursor.offset < end else None
        before = log.read(max(cursor.offset - TAIL_BYTES, 0), min(cursor.offset, TAIL_BYTES))
        while reader and cursor.offset < end and (block := log.read(cursor.offset, BATCH_BYTES)):
            if cursor.offset and not log.zipped and log.tail(cursor.offset) != cursor.tail:
                return  # Truncated under our feet.
            lines = block[: block.rfind(b"\n") + 1]
            # A writer that does not append leaves a hole of zeros when its log is truncated.
            text = (lines or block).lstrip(b"\0")
            if not cursor.offset:
                reader.check_start(text)
            if not log.zipped and end - cursor.offset - len(block) > self._backlog:
                batch = None
            elif lines:
                batch = reader.feed(text)
            elif len(block) == BATCH_BYTES:
                if text:
                    self._notify(f"{name}: skipped {BATCH_BYTES >> 20} MB without a line break.")
                batch = None
            elif complete:
                batch = reader.finish(text)
            else:
                return
            taken = lines or block
            if not cursor.offset:
                self.progress.cursors.append(cursor)
            if cursor.offset < HEAD_BYTES:
                start = log.read(0, cursor.offset) if cursor.offset else b""
                cursor.head = digest((start + taken[:HEAD_BYTES])[:HEAD_BYTES])
            before = (before + taken[-TAIL_BYTES:])[-TAIL_BYTES:]
            cursor.offset += len(taken)
            cursor.tail, cursor.parser, cursor.path = digest(before), reader.state(), name
            if batch:
                yield batch

    def _cursor_of(self, log: OpenLog) -> Cursor | None:
        """Where to go on in this file, or None if it has nothing to give."""
        start = log.read(0, HEAD_BYTES)
        known = self.progress.cursors
        own = [log.cursor] if log.cursor and log.cursor.offset else []
        for cursor in [*own, *sorted(known, key=lambda cursor: -cursor.offset)]:
            if digest(start[: cursor.offset]) != cursor.head:
                continue
            within = log.is_within(cursor)
            if within or log.tail(cursor.offset) == cursor.tail:
                log.cursor, cursor.seen = cursor, time.time()
                return None if within else cursor
        log.cursor = None
        if not start or (not log.found.live and log.found.status.st_mtime < self.progress.since):
            return None
        # After a truncation the sensor writes no new header, so the old one still holds.
        earlier = [cursor.parser for cursor in known if cursor.series == log.found.series]
        inherited = earlier[-1] if earlier and not start.startswith((b"#", b"{")) else None
        log.cursor = Cursor(parser=inherited, series=log.found.series, seen=time.time())
        return log.cursor

    def _forget(self, now: float, found: dict[tuple[int, int], Found]) -> None:
        self._done = {key: done for key, done in self._done.items() if key in found}
        self._passed_over &= {file.path for file in found.values()}
        for _, cursor in self._done.values():
            if cursor:
                cursor.seen = now
        self.progress.since = max(self.progress.since, now - _MEMORY_SECONDS)
        self.progress.cursors = [c for c in self.progress.cursors if c.seen > now - 2 * _MEMORY_SECONDS]
