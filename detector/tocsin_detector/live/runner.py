"""The two loops of `tocsin detect`: over input that ends, and over logs that are followed."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from itertools import chain, islice

from tocsin_detector.alerts.alert import Alert
from tocsin_detector.alerts.formats import AlertFormat
from tocsin_detector.alerts.open_alerts import OpenAlerts
from tocsin_detector.alerts.sinks import Sink, UnreachableError
from tocsin_detector.alerts.stream import AlertStream
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import Tally
from tocsin_detector.live.follower import LogFollower, Position
from tocsin_detector.live.reloader import Reloader
from tocsin_detector.live.state import FollowState, StateFile

_POLL_SECONDS = 0.1
_HOLD_SECONDS = 0.5
"""The longest that a new group on live input waits for more flows before it is announced."""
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

    def read(self, batches: Iterator[Flows], *, live: bool) -> None:
        """A group becomes one alert when it ends. With `live` it does not wait for that."""
        try:
            self._read(batches, live)
        except DetectorError:
            # A bad file must not cost the alerts of the good ones before it.
            self._send(self.stream.groups.finish())
            raise
        self._send(self.stream.groups.finish())
        self.sink.write([])

    def _read(self, batches: Iterator[Flows], live: bool) -> None:
        held_since = time.monotonic()
        for flows in _read_ahead(batches):
            if self.stopping:
                break
            if flows:
                self.tally.add(flows.tally)
                self._send(self.stream.feed(flows))
            if not live:
                continue
            self.reloader.update()
            if not self.stream.groups.has_news():
                held_since = time.monotonic()
            if flows is None or time.monotonic() - held_since > _HOLD_SECONDS:
                self._send(self.stream.groups.announce())

    def follow(self, journal: StateFile, start: Callable[[Position | None], LogFollower[Flows]]) -> None:
        """Groups stay open over a restart, so that a scan which outlasts it is still one alert."""
        last = self._restore(journal)
        if last and not self._deliver(journal, last, lambda: self.sink.resume(last.lines, last.mark)):
            return
        follower = start(last.progress if last else None)
        self.notify(f"Following with {self.reloader}.")
        saved = complained = float("-inf")
        unsaved, problems = True, Tally()
        try:
            self.sink.write([])
            while not self.stopping:
                self.reloader.update()
                idle = True
                for flows in chain(follower.poll(), [None]):
                    lines = self._lines(self.stream.feed(flows)) if flows else []
                    lines += self._lines(self.stream.groups.announce())
                    if flows:
                        idle, unsaved = False, True
                        self.tally.add(flows.tally)
                        problems.add(flows.tally)
                    if lines or (unsaved and time.monotonic() - saved > _SAVE_SECONDS):
                        if not self._commit(journal, follower.progress, lines):
                            return
                        saved, unsaved = time.monotonic(), False
                    if self.stopping:
                        break
                if problems.problems and time.monotonic() - complained > _COMPLAIN_SECONDS:
                    reason = problems.problems.most_common(1)[0][0]
                    self.notify(f"Skipped {problems.problems.total():,} records, most because {reason}.")
                    complained, problems = time.monotonic(), Tally()
                if idle:
                    time.sleep(_POLL_SECONDS)
            self._commit(journal, follower.progress, [])
        finally:
            follower.close()

    def _restore(self, journal: StateFile) -> FollowState | None:
        if (last := journal.read()) is None:
            return None
        entry, history = last
        self.notify(f"Going on from where the last run stopped ({journal.path}).")
        self.stream.groups = OpenAlerts(self.stream.names, entry.groups)
        windower = self.stream.judge.windower
        windower.history.table = history
        if windower.keyer.inferring:
            windower.keyer.home = HomeNetwork.parse(entry.home)
        journal.read_memories(self.stream.judge.memories)
        return entry

    def _commit(self, journal: StateFile, progress: Position, lines: list[str]) -> bool:
        windower = self.stream.judge.windower
        entry = FollowState(
            progress=progress,
            groups=self.stream.groups.save(),
            home=windower.keyer.home.texts,
            lines=lines,
            mark=self.sink.mark(),
        )
        journal.write(entry, windower.history.table)
        delivered = self._deliver(journal, entry, lambda: self.sink.write(lines))
        journal.write_memories(self.stream.judge.memories, now=self.stopping)
        return delivered

    def _deliver(self, journal: StateFile, entry: FollowState, send: Callable[[], None]) -> bool:
        """False if told to stop while the sink was unreachable. The next run then sends the lines."""
        complained = False
        while entry.lines:
            try:
                send()
                journal.note_sent(entry)
                break
            except UnreachableError as error:
                if not complained:
                    self.notify(f"{error} Alerts wait until it is back.")
                complained, again = True, time.monotonic() + _RETRY_SECONDS
                while not self.stopping and time.monotonic() < again:
                    time.sleep(_POLL_SECONDS)
                if self.stopping:
                    return False
        return True

    def _lines(self, alerts: Iterable[Alert]) -> list[str]:
        lines = []
        for alert in alerts:
            self.alerts += not alert.is_summary
            lines.append(self.format.line(alert))
        return lines

    def _send(self, alerts: Iterable[Alert]) -> None:
        remaining = iter(alerts)
        while lines := self._lines(islice(remaining, _LINES_AT_ONCE)):
            self.sink.write(lines)


def _read_ahead(batches: Iterator[Flows]) -> Iterator[Flows | None]:
    """Parses the next batch while the caller scores this one. Yields None while the input is quiet."""

    def read_into(result: Future[Flows | None]) -> None:
        try:
            result.set_result(next(batches, None))
        except BaseException as error:
            result.set_exception(error)

    def start() -> Future[Flows | None]:
        result: Future[Flows | None] = Future()
        # A daemon, since a read from a quiet pipe cannot be interrupted.
        threading.Thread(target=read_into, args=(result,), daemon=True).start()
        return result

    coming = start()
    while True:
        while not wait([coming], 2 * _POLL_SECONDS).done:
            yield None
        if (flows := coming.result()) is None:
            return
        coming = start()
        yield flows
