"""Reads what is new in a site's logs, a slice of time at once: alerts, then the present, then the past."""

import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import InputSettings
from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.errors import OtherLogError
from tocsin_detector.flows.files import find_files
from tocsin_detector.flows.omissions import Omissions
from tocsin_detector.flows.recent import oldest_written
from tocsin_detector.flows.sensors.zeek_logs import kind_named
from tocsin_node.learning.archive.catalogue import Catalogue, Listed, Span, listed, names_of
from tocsin_node.learning.archive.labels import LabelFiles, Statement, changed_spans
from tocsin_node.learning.archive.place import OtherContent, Shorter, Unfinished, head_of
from tocsin_node.learning.archive.reading import log_in, span_of, unread_flows
from tocsin_node.learning.archive.window import RollingWindow

_ALERT_DELAY = 3600
"""An alert this much older than flows that were read already has come too late for them."""


class LogArchive:
    def __init__(
        self,
        paths: Sequence[Path],
        settings: InputSettings,
        days: float | None,
        window: RollingWindow,
        notify: Callable[[str], None],
    ) -> None:
        self._paths, self._settings, self._days, self._notify = paths, settings, days, notify
        self.window, self.catalogue, self.statements = window, Catalogue(), list[Statement]()
        self.labels = LabelFiles.read(settings, notify)
        self.behind = True
        """Whether the last slice ended before all was read."""
        self.flows_read = 0
        self.passed_over: dict[Path, tuple[bool, str]] = {}
        """For each such file, whether that is to be expected, and the reason."""
        self._files: dict[int, list[Listed]] = {}
        self._omissions = Omissions(followed=True)
        self._missed: set[int] | None = None
        self._reading: dict[int, Generator[None, None, None]] = {}
        self._past: tuple[list[int], Windower] | None = None

    def read(self, seconds: float) -> None:
        """Raises only for a wrong path or label file. However short the time, it gets further."""
        began = time.monotonic()

        def finishes(work: Iterator[None], share: float) -> bool:
            return all(time.monotonic() < began + share * seconds for _ in work)

        self._follow_labels()
        files = self._list()
        identified = finishes(self._identify(files), 1 / 3)
        self._take_stock(files, complete=identified)
        alerts_read = finishes(self._read_alerts(), 2 / 3)
        self.behind = not (finishes(self._read_flows(), 1) and alerts_read and identified)

    def _follow_labels(self) -> None:
        if self.labels.stale:
            alerts, self.labels = self.labels.labeller.alerts, LabelFiles.read(self._settings, self._notify)
            self.labels.labeller.alerts = alerts
        self._relabel(changed_spans(self.statements, self.labels.statements))
        self.statements = self.labels.statements

    def _relabel(self, spans: list[Span]) -> None:
        """A flow that gets a label has most likely left the window long ago, so its log is read again."""
        if spans:
            self._rewind(self.catalogue.touched(spans))

    def _rewind(self, numbers: set[int]) -> float:
        """Gives the share of the window that is lost."""
        for number in numbers & self._reading.keys():
            self._reading.pop(number).close()
        if self._past and numbers.intersection(self._past[0]):
            self._past = None
        self.catalogue.rewind(numbers)
        return self.window.drop(numbers) if numbers else 0

    def _list(self) -> list[Listed]:
        flows, suricata = find_files(self._paths), self._settings.labels.suricata
        alerts = [] if not suricata else find_files(suricata.alerts) if suricata.alerts else flows
        files = listed(flows, alerts)
        oldest = oldest_written((each.status.st_mtime for each in files), self._days)
        return [each for each in files if each.status.st_mtime >= oldest]

    def _identify(self, files: list[Listed]) -> Iterator[None]:
        catalogue = self.catalogue
        catalogue.keep_only({each.version for each in files})
        for each in (each for each in files if each.version not in catalogue.files):
            try:
                number = catalogue.find(head := head_of(each.file), each.status.st_ino)
                if number is None and (log := log_in(each, head, self._settings)):
                    number = catalogue.add(log)
                catalogue.files[each.version] = number
            except (DetectorError, OSError) as error:
                self._pass_over(each, error)
                if isinstance(error, DetectorError):
                    catalogue.files[each.version] = None
                    yield
            else:
                yield

    def _take_stock(self, files: list[Listed], *, complete: bool) -> None:
        catalogue, paths = self.catalogue, {each.file.path for each in files}
        self.passed_over = {path: reason for path, reason in self.passed_over.items() if path in paths}
        self._files = defaultdict(list)
        for each in reversed(files):
            if (number := catalogue.files.get(each.version)) is not None:
                self._files[number].append(each)
                catalogue.logs[number].inode, catalogue.logs[number].size = (
                    each.status.st_ino,
                    each.status.st_size,
                )
        if complete:
            # A log may be out of sight for a moment while it is rotated.
            missing = catalogue.logs.keys() - self._files.keys()
            gone = missing if self._missed is None else missing & self._missed
            self._missed = missing - gone
            self._forget(gone)
        catalogue.begin(time.time())

    def _forget(self, numbers: set[int]) -> None:
        """Flows go when their log does, so that the site's limits on keeping logs hold here too."""
        lost = self._rewind(numbers)
        for number in numbers:
            del self.catalogue.logs[number]
        if lost > 1 / 2:
            older = [number for number in self._files if number < max(numbers)]
            self._rewind(set(next(self.catalogue.stretches(older), ())))

    def _unread(self, number: int) -> list[Listed]:
        return [each for each in self._files.get(number, ()) if each.version not in self.catalogue.done]

    def _read_alerts(self) -> Iterator[None]:
        for number in sorted(self._files, reverse=True):
            if self.catalogue.logs[number].only_alerts:
                yield from self._read_log(number, self.window.present)

    def _read_flows(self) -> Iterator[None]:
        logs, tried = self.catalogue.logs, set[int]()
        for number in sorted(self._files):
            if not (logs[number].late or logs[number].only_alerts):
                yield from self._read_log(number, self.window.present)
        while late := [number for number in self._files if logs[number].late and number not in tried]:
            if self._past is None or not set(late).intersection(self._past[0]):
                self._past = next(self.catalogue.stretches(late), late), self.window.past()
            stretch, windower = self._past
            for number in filter(late.__contains__, stretch):
                yield from self._read_log(number, windower)
                # A file that turned out to be edited is now a log of its own, and late.
                if number in logs:
                    tried.add(number)
                    logs[number].late = False
        self._past = None

    def _read_log(self, number: int, windower: Windower) -> Iterator[None]:
        """First what the last slice left open, and then what has come since."""
        for reading in (self._reading.get(number), self._read_files(number, windower)):
            if reading:
                self._reading[number] = reading
                # `yield from` would close the file when a slice ends, and a compressed one opens only at its top.
                for _ in reading:
                    yield
        del self._reading[number]

    def _read_files(self, number: int, windower: Windower) -> Generator[None, None, None]:
        for each in self._unread(number):
            try:
                yield from self._read_file(each, number, windower)
            except Unfinished:
                continue
            except OtherContent as difference:
                # Beside a longer file, a shorter one is a copy that was made earlier or is still being made.
                if not (isinstance(difference, Shorter) and len(self._files[number]) > 1):
                    self._set_apart(each, number)
                    continue
            except (DetectorError, OSError) as error:
                self._pass_over(each, error)
                if isinstance(error, OSError):
                    continue
            self.catalogue.done.add(each.version)

    def _read_file(self, each: Listed, number: int, windower: Windower) -> Iterator[None]:
        log, tally = self.catalogue.logs[number], Tally()
        # It may have been rotated since it was listed.
        if log.name not in names_of(head_of(each.file)):
            raise Unfinished
        if not log.text and log.span:
            self.window.drop({number})
            windower = self.window.past()
        rows = labelled = 0

        def on_lines(lines: bytes) -> None:
            if (span := self.labels.labeller.gather(lines)) and log.only_alerts:
                newest = max(
                    (other.span[1] for other in self.catalogue.logs.values() if other.span), default=0
                )
                if span[0] < newest - _ALERT_DELAY:
                    self._relabel([(span[0] - _ALERT_DELAY, span[1])])

        for flows in unread_flows(each, log, self._settings, on_lines, self._notify):
            if flows:
                flows = replace(flows, source=each.file.name)
                for sentence in self._omissions.see(flows):
                    self._notify(sentence)
                tally.add(flows.tally)
                rows, labelled = rows + len(flows.table), labelled + flows.table["label"].count()
                self.window.add(self.labels.labeller.label(flows), number, windower)
                self.flows_read += len(flows.table)
                if span := span_of(flows):
                    log.span = (min(span + (log.span or span)), max(span + (log.span or span)))
                    log.only_alerts = False
            yield
        # A JSON log has no header to show that the column's name is wrong.
        if rows and not labelled and isinstance(column := self._settings.labels.column, str):
            self._notify(f"{each.file.name} has no label in the column '{column}'.")
        for problem in tally.describe_problems():
            self._notify(f"Not read in {each.file.name}: {problem}.")

    def _set_apart(self, each: Listed, number: int) -> None:
        """For a file that starts as this log does, and goes on otherwise."""
        catalogue = self.catalogue
        own = catalogue.add(catalogue.logs[number].model_copy(update={"inode": each.status.st_ino}))
        catalogue.files[each.version], self._files[own] = own, [each]
        catalogue.rewind({own})
        self._files[number] = [other for other in self._files[number] if other.version != each.version]
        if not self._files[number]:
            del self._files[number], catalogue.logs[number]
            self.window.drop({number})

    def _pass_over(self, each: Listed, error: Exception) -> None:
        # Most of what a sensor writes is not flows.
        expected = isinstance(error, OtherLogError) or kind_named(each.file.name) is not None
        if not isinstance(error, FileNotFoundError) and each.file.path not in self.passed_over:
            self.passed_over[each.file.path] = expected, str(error)
            if not expected:
                self._notify(f"Passed over, in whole or in part: {error}")
