"""What the console's pages draw on, and the threads that keep it current: one detects, and one tidies."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tocsin_detector.alerts.formats import FORMATS
from tocsin_detector.casebook.casebook import Casebook
from tocsin_detector.casebook.retention import CaseRetention
from tocsin_detector.flows import InputSettings, iter_flows
from tocsin_detector.live.flow_reader import telling_reader
from tocsin_detector.live.follower import LogFollower
from tocsin_detector.live.reloader import Reloader
from tocsin_detector.live.runner import Runner
from tocsin_detector.live.state import StateFile
from tocsin_system.errors import KNOWN_ERRORS, sentence_of

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory
    from tocsin_node.sharing.watchlist import WatchEntry

FIRST_SECONDS = 3.0
"""The console waits this long for its logs, so that a wrong file stops it and small ones are all there."""
_RETRY_SECONDS, _UPKEEP_SECONDS, _TIDY_SECONDS, _STOP_SECONDS = 30, 5, 600, 30
_MOST_NOTES = 10


class Desk:
    def __init__(
        self,
        casebook: Casebook,
        reloader: Reloader,
        member: "Directory | None",
        notify: Callable[[str], None],
    ) -> None:
        self.casebook, self.member, self._notify = casebook, member, notify
        self.runner = Runner(reloader.stream, FORMATS["eve"], casebook, reloader, notify)
        self.notes: deque[str] = deque(maxlen=_MOST_NOTES)
        """What the logs lack, and what could not be read."""
        self.troubles: dict[str, Exception] = {}
        self.logs: Sequence[Path] = ()
        self.following = self.reading = self._started = False
        self.watched: dict[str, WatchEntry] = {}
        self._stop, self._watch_version = threading.Event(), 0
        casebook.write([])

    @contextmanager
    def working(
        self, logs: Sequence[Path], archives: Sequence[Path], settings: InputSettings, *, follow: bool
    ) -> Iterator[None]:
        self.logs, self.following, self.reading = logs, follow and bool(logs), bool(logs) and not follow
        work = partial(self._follow, archives, settings) if follow else partial(self._read, settings)
        detecting = threading.Thread(target=work if logs else None, daemon=True)
        upkeep = threading.Thread(target=self._keep_up, daemon=True)
        detecting.start()
        upkeep.start()
        try:
            detecting.join(FIRST_SECONDS / 3 if follow else FIRST_SECONDS)
            if "detect" in self.troubles and not self.runner.stream.counts.flows:
                raise self.troubles["detect"]
            self._started = True
            for task, error in self.troubles.copy().items():
                self._notify(f"Cannot {task}. {sentence_of(error)}")
            yield
        finally:
            self.runner.stopping = True
            self._stop.set()
            detecting.join(_STOP_SECONDS)
            upkeep.join(_STOP_SECONDS)

    def _read(self, settings: InputSettings) -> None:
        with self._noting("detect"):
            # As live input, so that a long log shows its alerts as it is read, and heeds a dismissal at once.
            self.runner.read(iter_flows(self.logs, settings, self._note), live=True)
        for problem in self.runner.tally.describe_problems():
            self._note(f"Not read: {problem}.")
        self.reading = False

    def _follow(self, archives: Sequence[Path], settings: InputSettings) -> None:
        reader, path = telling_reader(settings, self._note), self.casebook.path
        while not self._stop.is_set():
            with self._noting("detect"), closing(StateFile(path.with_name(f"{path.name}.follow"))) as journal:
                self.runner.follow(
                    journal, lambda at: LogFollower(self.logs, archives, reader, at, self._note)
                )
            # A full disk or a missing folder may be mended, and the journal says where to go on.
            self._stop.wait(_RETRY_SECONDS)

    def _keep_up(self) -> None:
        limits, next_tidy = self.member.settings.console if self.member else CaseRetention(), 0.0
        while not self._stop.is_set():
            if self.member:
                with self._noting("read the watch list"):
                    self._read_watch_list(self.member.path)
            if time.monotonic() >= next_tidy:
                next_tidy = time.monotonic() + _TIDY_SECONDS
                with self._noting("remove old alerts"):
                    self.casebook.tidy(
                        days=limits.days, most=limits.most_alerts, verdict_days=limits.verdict_days
                    )
            self._stop.wait(_UPKEEP_SECONDS)

    def _read_watch_list(self, directory: Path) -> None:
        from tocsin_node.sharing.watchlist import WATCHLIST_FILE, WatchList

        path = directory / WATCHLIST_FILE
        if (version := path.stat().st_mtime_ns if path.exists() else 0) != self._watch_version:
            self.watched = {str(entry.address): entry for entry in WatchList.read(path).entries}
            self._watch_version = version

    def _note(self, sentence: str) -> None:
        self.notes.append(sentence)
        self._notify(sentence)

    @contextmanager
    def _noting(self, task: str) -> Iterator[None]:
        """No thread may die unseen: pages with no new alerts would look like a quiet network."""
        earlier = self.troubles.pop(task, None)
        try:
            yield
        except Exception as error:
            self.troubles[task] = error
            if not isinstance(error, KNOWN_ERRORS):
                raise
            if self._started and str(error) != str(earlier):
                self._notify(f"Cannot {task}. {sentence_of(error)}")
