"""Keeps a site's labels current, and says which spans of time a change to them touches."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile

import polars as pl

from tocsin_detector.casebook.database import revision_of
from tocsin_detector.flows import FlowError, InputSettings
from tocsin_detector.flows.files import File, find_files
from tocsin_detector.flows.labels.alerts import MAX_ALERTED_FLOWS, read_alerts
from tocsin_detector.flows.labels.labeller import Labeller
from tocsin_detector.flows.labels.ranges import read_ranges
from tocsin_detector.flows.reading import Notify
from tocsin_node.learning.archive.catalogue import FOR_EVER, Span

Statement = tuple[str, tuple[Span, ...]]
"""A hash of one range or verdict, and the times that it speaks of."""

_TIMESTAMP = re.compile(rb'"timestamp":\s*"([^"]*)"')
_NO_ALERTS = pl.DataFrame(schema={"key": pl.UInt64, "family": pl.String})


class GatheringLabeller(Labeller):
    """Is given Suricata's alerts as the logs are read, where a `Labeller` would first read all the logs for them."""

    def __init__(self, settings: InputSettings, notify: Notify) -> None:
        super().__init__(_with_labels(settings, suricata=None), (), notify)
        self._labels = settings.labels
        self.alerts = pl.DataFrame()

    @property
    def alerts(self) -> pl.DataFrame:
        return pl.DataFrame() if self._alerts is None else self._alerts

    @alerts.setter
    def alerts(self, table: pl.DataFrame) -> None:
        self._alerts = (table if table.width else _NO_ALERTS) if self._labels.suricata else None

    def gather(self, lines: bytes) -> Span | None:
        """Takes note of the alerts among these lines of EVE, and gives their times."""
        if not self._labels.suricata or b'"alert"' not in lines:
            return None
        alerts = [line for line in lines.split(b"\n") if b'"alert"' in line and b'"event_type"' in line]
        try:
            with _file_of(alerts) as path:
                found = read_alerts([File(path, named=True)], self._labels.suricata)
        except FlowError:
            return None  # None of the lines is whole, and the reader of flows counts them as skipped.
        both = pl.concat([self.alerts, found])
        # An alert that counts is not undone by one that does not.
        counting = both.drop_nulls("family")["key"].implode()
        both = both.filter(pl.col("family").is_not_null() | ~pl.col("key").is_in(counting))
        self.alerts = both.unique("key", keep="first", maintain_order=True).tail(MAX_ALERTED_FLOWS)
        times = [time for line in (alerts[0], alerts[-1]) if (time := _time_of(line))]
        return (min(times), max(times)) if times else None


@dataclass(frozen=True)
class LabelFiles:
    """The ranges and verdicts as they were when they were read."""

    labeller: GatheringLabeller
    statements: list[Statement]
    versions: dict[Path, tuple[int, int]]
    """Of each file whose change would matter."""
    casebook: Path | None
    revision: int

    @classmethod
    def read(cls, settings: InputSettings, notify: Notify) -> "LabelFiles":
        labels, statements = settings.labels, list[Statement]()
        versions = _versions([labels.ranges, labels.feedback.file if labels.feedback else None])
        for each in read_ranges(labels.ranges, settings.timezone) if labels.ranges else ():
            span = (-FOR_EVER if each.start is None else each.start, each.end or FOR_EVER)
            statements.append((_hash(each), (span,)))
        sources = labels.feedback.alerts if labels.feedback else ()
        of_alerts = _versions(sources)
        with suppress(FlowError, FileNotFoundError):
            of_alerts |= _versions(file.path for file in find_files(sources))
        revision, labeller = revision_of(labels.casebook), GatheringLabeller(settings, notify)
        for ruling in labeller.feedback.rulings if labeller.feedback else ():
            spans = [(max(a, -FOR_EVER), min(b, FOR_EVER)) for a, b in ruling.alert.periods()]
            statements.append((_hash(ruling), tuple(spans)))
        if labeller.feedback and labeller.feedback.missing:
            versions |= of_alerts
        return cls(labeller, statements, versions, labels.casebook, revision)

    @property
    def stale(self) -> bool:
        return (self.versions, self.revision) != (_versions(list(self.versions)), revision_of(self.casebook))


def changed_spans(before: list[Statement], after: list[Statement]) -> list[Span]:
    """The later of two statements wins, so one that has moved counts as changed."""
    edits = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    changed = [each for kind, a, b, c, d in edits if kind != "equal" for each in before[a:b] + after[c:d]]
    return [span for _, spans in changed for span in spans]


def _time_of(event: bytes) -> float | None:
    with suppress(ValueError):
        if match := _TIMESTAMP.search(event):
            return datetime.fromisoformat(match[1].decode()).timestamp()
    return None


@contextmanager
def _file_of(lines: list[bytes]) -> Iterator[Path]:
    with NamedTemporaryFile(prefix="tocsin-") as file:
        file.writelines(line + b"\n" for line in lines)
        file.flush()
        yield Path(file.name)


def _with_labels(settings: InputSettings, **changes: object) -> InputSettings:
    return settings.model_copy(update={"labels": settings.labels.model_copy(update=changes)})


def _versions(paths: Iterable[Path | None]) -> dict[Path, tuple[int, int]]:
    statuses = {path: path.stat() if path.exists() else None for path in paths if path}
    return {path: (each.st_size, each.st_ctime_ns) if each else (0, 0) for path, each in statuses.items()}


def _hash(value: object) -> str:
    return blake2b(repr(value).encode(), digest_size=12).hexdigest()
