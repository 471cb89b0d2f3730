"""Which logs a site has, which files hold them, and how far each has been read.

A log is known by its first lines. So it stays the same log when its file is renamed, copied or compressed.
"""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pydantic import BaseModel, Field

from tocsin_detector.flows.files import File
from tocsin_node.learning.archive.place import Place

STRETCH_BYTES = 256 << 20
"""Older logs are read in stretches of about this size on disk: the newest stretch first, each in order of time."""
FOR_EVER = 1e11
_NAMING_LINES = 32
_SERIAL_BITS = 24

Span = tuple[float, float]


@dataclass(frozen=True)
class Listed:
    file: File
    status: os.stat_result
    has_flows: bool
    """Whether flows are to be taken from it."""
    has_alerts: bool
    """Whether Suricata's alerts are."""

    @property
    def version(self) -> str:
        """The same for as long as the file is only renamed."""
        return f"{self.status.st_ino} {self.status.st_size} {self.status.st_mtime_ns}"


def listed(flows: Iterable[File], alerts: Iterable[File]) -> list[Listed]:
    """The newest first."""
    uses = [{file.path: file for file in files} for files in (flows, alerts)]
    found: dict[int | str, Listed] = {}
    for path, file in (uses[1] | uses[0]).items():
        with suppress(FileNotFoundError):
            if stat.S_ISREG((status := path.stat()).st_mode):
                each = Listed(file, status, path in uses[0], path in uses[1])
                found[each.version] = each
    return sorted(found.values(), key=lambda each: -each.status.st_mtime)


class KnownLog(BaseModel):
    name: str
    """A hash of its first lines."""
    begins: float
    """The time of its first flows, or else of its file."""
    text: bool
    """A capture or a Parquet file can only be read from its top."""
    only_alerts: bool
    late: bool = False
    """Whether later logs were read before it, so that it must not be taken for the present."""
    inode: int = 0
    size: int = 0
    place: Place = Field(default_factory=Place)
    parser: str | None = None
    span: Span | None = None
    """The times of the flows that were read."""


class Catalogue(BaseModel):
    logs: dict[int, KnownLog] = {}
    """By a number that grows with `begins`."""
    files: dict[str, int | None] = {}
    """The log in each version of a file. None if it holds none."""
    done: set[str] = set()
    """The versions that have nothing more to give."""
    since: float | None = None
    """A log that begins before this is late."""
    serial: int = 0

    def keep_only(self, versions: set[str]) -> None:
        self.files = {version: number for version, number in self.files.items() if version in versions}
        self.done &= versions

    def find(self, head: bytes, inode: int) -> int | None:
        """The log that starts like this. It may have been shorter when it got its name."""
        names = set(names_of(head))
        alike = [number for number, log in self.logs.items() if log.name in names]
        return max(alike, key=lambda number: self.logs[number].inode == inode, default=None)

    def add(self, log: KnownLog) -> int:
        self.serial += 1
        number = (int(log.begins) << _SERIAL_BITS) + self.serial % (1 << _SERIAL_BITS)
        log.late |= self.since is not None and log.begins < self.since
        self.logs[number] = log
        return number

    def begin(self, now: float) -> None:
        """Once there are logs: all but the newest stretch are late."""
        if self.since is None and (newest := next(self.stretches(self.logs), None)):
            self.since = min(self.logs[newest[0]].begins, now)
            for log in self.logs.values():
                log.late = log.begins < self.since

    def stretches(self, numbers: Iterable[int]) -> Iterator[list[int]]:
        stretch, size = list[int](), 0
        for number in sorted((each for each in numbers if not self.logs[each].only_alerts), reverse=True):
            stretch.insert(0, number)
            if (size := size + self.logs[number].size) >= STRETCH_BYTES:
                yield stretch
                stretch, size = [], 0
        if stretch:
            yield stretch

    def touched(self, spans: list[Span]) -> set[int]:
        """The logs with flows in these spans, and the rest of their stretches, which is those flows' past."""

        def is_touched(number: int) -> bool:
            span = self.logs[number].span
            return span is not None and any(start <= span[1] and span[0] <= end for start, end in spans)

        return {n for stretch in self.stretches(self.logs) if any(map(is_touched, stretch)) for n in stretch}

    def rewind(self, numbers: set[int]) -> None:
        for log in map(self.logs.__getitem__, numbers):
            log.place, log.parser, log.span, log.late = Place(), None, None, True
        self.done = {version for version in self.done if self.files.get(version) not in numbers}


def names_of(head: bytes) -> list[str]:
    """A hash up to the end of each of the first lines that are no comments. The last is the best name."""

    def names() -> Iterator[str]:
        digest = hashlib.blake2b(digest_size=12)
        for line in head.split(b"\n")[:-1] or [head]:
            digest.update(line + b"\n")
            if not line.startswith(b"#"):
                yield digest.hexdigest()

    return list(islice(names(), _NAMING_LINES)) or [hashlib.blake2b(head, digest_size=12).hexdigest()]
