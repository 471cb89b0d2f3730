"""The two loops of `tocsin detect`: over input that ends, and over logs that are followed."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice

from tocsin_detector.alerts.alert import Alert
from tocsin_detector.alerts.formats import AlertFormat
from tocsin_detector.alerts.sinks import Sink, UnreachableError
from tocsin_detector.alerts.stream import AlertStream
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import Tally
from tocsin_detector.live.follower import LogFollower, Position
from tocsin_detector.live.reloader import Reloader
from tocsin_detector.live.state import StateFile
from tocsin_detector.parallel.stages import read_ahead, staged
from tocsin_system.errors import KNOWN_ERRORS

_POLL_SECONDS = 0.1
_HOLD_SECONDS = 0.5
"""The longest that live input waits for more flows, before it is read and before a new group is announced."""
_REST = 8
"""A follower rests this many times as long as it worked, since a batch costs much the same however small it is."""
_SAVE_SECONDS = 10.0
_RETRY_SECONDS = 5.0
_COMPLAIN_SECONDS = 60.0
_LINES_AT_ONCE = 1000


@dataclass
class Runner:
    stream: AlertStream
    format: AlertFormat
    sink: Sink
    reloader: Reloader
    notify: Callable[[str], None]
    stopping: bool = False
    """Set it, from a signal handler for example, to end the loop after the batch in hand."""
    alerts: int = 0
    tally: Tally = field(default_factory=Tally)
    _sending: bool = field(default=False, init=False)
    """Still set after an error of the sink's."""

    def read(self, batches: Iterator[Flows], *, live: bool, threaded: bool = False) -> None:
        """A group becomes one alert when it ends. With `live` it does not wait for that.

        `threaded` gives each step a thread, and is for input that is not live.
        """
        try:
            if threaded:
                self._read_threaded(batches)
            else:
                self._read(batches, live)
        except KNOWN_ERRORS:
            # A bad file must not cost the alerts of the good ones before it.
            if not self._sending:
                self._finish(live)
            raise
        self._finish(live)
        self.sink.write([])

    def _read(self, batches: Iterator[Flows], live: bool) -> None:
        held_since = time.monotonic()
        for flows in read_ahead(batches):
            if self.stopping:
                break
            if flows:
                self.tally.add(flows.tally)
                self._send(self.stream.feed(flows), live)
            if not live:
                continue
            self.reloader.update()
            if not self.stream.groups.has_news():
                held_since = time.monotonic()
            if flows is None or time.monotonic() - held_since > _HOLD_SECONDS:
                self._send(self.stream.groups.announce(), live)

    def _read_threaded(self, batches: Iterator[Flows]) -> None:
        encoded = staged(self.stream.encode, read_ahead(batches, 2))
        with closing(staged(self.stream.opine, encoded)) as underway:
            for batch in filter(None, underway):
                self.tally.add(batch.flows.tally)
                self._send(self.stream.conclude(batch), live=False)

    def _finish(self, live: bool) -> None:
        while len(self.stream.groups):
            self._send(self.stream.groups.finish(_LINES_AT_ONCE), live)

    def follow(self, journal: StateFile, start: Callable[[Position | None], LogFollower[Flows]]) -> None:
        """Groups stay open over a restart, so that a scan which outlasts it is still one alert."""
        if last := journal.restore(self.stream):
            self.notify(f"Going on from where the last run stopped ({journal.path}).")
            unsent = last.lines and self.sink.unsent(last.lines, last.mark)
            if last.lines and not self._commit(journal, last.progress, unsent):
                return
        with closing(start(last.progress if last else None)) as follower:
            self.notify(f"Following with {self.reloader}.")
            self.sink.write([])
            if self._follow(journal, follower):
                self._commit(journal, follower.progress, [])
        journal.write_memories(self.stream.judge, now=True)

    def _follow(self, journal: StateFile, follower: LogFollower[Flows]) -> bool:
        """Until told to stop. False if alerts were then waiting to be sent."""
        saved = complained = float("-inf")
        unsaved, problems = True, Tally()
        while not self.stopping:
            started = time.monotonic()
            self.reloader.update()
            for flows in chain(follower.poll(), [None]):
                lines = self._lines(self.stream.feed(flows)) if flows else []
                lines += self._lines(self.stream.groups.announce())
                if flows:
                    unsaved = True
                    self.tally.add(flows.tally)
                    problems.add(flows.tally)
                if lines or (unsaved and time.monotonic() - saved > _SAVE_SECONDS):
                    if not self._commit(journal, follower.progress, lines):
                        return False
                    saved, unsaved = time.monotonic(), False
                if self.stopping:
                    break
                if flows:
                    # Catching up on a backlog may take hours, and a dismissal must not wait for that.
                    self.reloader.update()
            if problems.problems and time.monotonic() - complained > _COMPLAIN_SECONDS:
                reason = problems.problems.most_common(1)[0][0]
                self.notify(f"Skipped {problems.problems.total():,} records, most because {reason}.")
                complained, problems = time.monotonic(), Tally()
            self._rest(min(max(_REST * (time.monotonic() - started), _POLL_SECONDS), _HOLD_SECONDS))
        return True

    def _commit(self, journal: StateFile, progress: Position, lines: Sequence[str]) -> bool:
        """False if told to stop while the sink was unreachable. The next run then sends the lines."""
        journal.write(self.stream, progress, lines, self.sink.mark())
        journal.write_memories(self.stream.judge, now=False)
        if lines:
            try:
                self._deliver(lines)
            except UnreachableError:
                return False
            journal.note_sent()
        return True

    def _deliver(self, lines: Sequence[str]) -> None:
        """Tries until the sink is back. Raises if told to stop before then."""
        complained = False
        while True:
            try:
                self.sink.write(lines)
                return
            except UnreachableError as error:
                if not complained:
                    self.notify(f"{error} Alerts wait until it is back.")
                complained = True
                self._rest(_RETRY_SECONDS)
                if self.stopping:
                    raise

    def _rest(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self.stopping and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, _POLL_SECONDS))

    def _lines(self, alerts: Iterable[Alert]) -> list[str]:
        lines = []
        for alert in alerts:
            self.alerts += not alert.is_summary
            lines.append(self.format.line(alert))
        return lines

    def _send(self, alerts: Iterable[Alert], live: bool) -> None:
        remaining = iter(alerts)
        while lines := self._lines(islice(remaining, _LINES_AT_ONCE)):
            self._sending = True
            (self._deliver if live else self.sink.write)(lines)
            self._sending = False
