"""Keeps what the pages show up to date: the index of a ledger, and the result of auditing it."""

import logging
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tocsin_ledger.audit import AuditReport, audit_bundle, audit_ledger
from tocsin_ledger.bundle import Bundle, Head, LiveLedger
from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.abi import LedgerEvent
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.terms import Addresses
from tocsin_system.errors import KNOWN_ERRORS
from tocsin_web.explorer.index import Index

POLL_SECONDS = 1.0
AUDIT_SECONDS = 10.0
QUIET_SECONDS = 30.0
RECENT_BLOCKS = 4096

log = logging.getLogger(__name__)


class Watch(ABC):
    """Hold `lock` while reading any field. `version` changes whenever a page might.

    A new watch has read at least the deployment. `read` takes in the rest, so a long ledger can be shown
    while it loads.
    """

    live = False
    index: Index
    head: Head
    """The last block in the index."""

    def __init__(self, title: str) -> None:
        self.lock = threading.RLock()
        self.title = title
        self.reading_to: int | None = None
        """The block to reach, while the index is still being built."""
        self.trouble = ""
        """Why the index is cut short or stale."""
        self.quiet_since: int | None = None
        """The time of the last block, while a chain that answers has made none for too long."""
        self.recent: deque[Head] = deque(maxlen=RECENT_BLOCKS)
        """For the search: a head that `status` printed a moment ago is no longer the head."""
        self.audit: AuditReport | None = None
        self.audit_trouble = ""
        self.stop = threading.Event()
        self._changed()

    @abstractmethod
    def read(self, seconds: float | None = None) -> None:
        """Brings the index up to date, or as far as it gets in that time."""

    @abstractmethod
    def tasks(self) -> list[Callable[[], None]]:
        """Each wants a thread, and returns soon after `stop` is set."""

    def check(self) -> None:
        """Audits the ledger once."""
        try:
            report, trouble = self._run_audit(), ""
            # This is slow the first time, which must not be in a page that holds the lock.
            _ = report.isolated
        except KNOWN_ERRORS as error:
            report, trouble = None, str(error)
        except Exception:
            # Left to kill its thread, this would leave an old pass on the page for good.
            if not self.stop.is_set():
                log.exception("The audit stopped.")
            report, trouble = None, "It stopped on an unexpected error; see the terminal."
        with self.lock:
            if (report, trouble) != (self.audit, self.audit_trouble):
                self.audit, self.audit_trouble = report, trouble
                self._changed()

    @abstractmethod
    def _run_audit(self) -> AuditReport: ...

    def _begin(
        self, addresses: Addresses, blocks: Iterator[tuple[Head, list[LedgerEvent]]], last: int
    ) -> None:
        """Replaces the index, once the new one can be shown."""
        index = Index(addresses)
        for head, events in blocks:
            for event in events:
                index.apply(event)
            if hasattr(index.history, "terms"):
                with self.lock:
                    self.index, self.head, self.reading_to = index, head, last
                    self.recent.clear()
                    self.recent.append(head)
                    self._changed()
                return
        raise LedgerError("The ledger does not hold the federation's deployment.")

    def _extend(self, blocks: Iterable[tuple[Head, list[LedgerEvent]]], seconds: float | None) -> None:
        started = time.monotonic()
        for head, events in blocks:
            with self.lock:
                self._changed()
                for event in events:
                    self.index.apply(event)
                self.head = head
                self.recent.append(head)
            if self.stop.is_set() or (seconds is not None and time.monotonic() - started > seconds):
                return
        self._settle("", None)

    def _settle(self, trouble: str, reading_to: int | None) -> None:
        with self.lock:
            if (trouble, reading_to) != (self.trouble, self.reading_to):
                self.trouble, self.reading_to = trouble, reading_to
                self._changed()

    def _changed(self) -> None:
        self.version = secrets.token_hex(8)


class BundleWatch(Watch):
    def __init__(self, path: Path) -> None:
        super().__init__(path.name)
        self._path = path
        bundle = Bundle(path)
        self._blocks = self._read_blocks(bundle)
        self._begin(bundle.addresses, self._blocks, bundle.head.number)

    def read(self, seconds: float | None = None) -> None:
        try:
            if self.reading_to is not None:
                self._extend(self._blocks, seconds)
        except LedgerError as error:
            # A damaged ledger is the one that an auditor most wants to look at.
            self._settle(f"{error} Nothing after that is shown.", None)

    def tasks(self) -> list[Callable[[], None]]:
        def read_and_audit() -> None:
            self.read()
            if not self.stop.is_set():
                self.check()

        return [read_and_audit]

    def _run_audit(self) -> AuditReport:
        return audit_bundle(self._path)

    @staticmethod
    def _read_blocks(bundle: Bundle) -> Iterator[tuple[Head, list[LedgerEvent]]]:
        with bundle:
            for block in bundle.blocks():
                yield Head(block.header.number, block.header.hash), list(bundle.events_in(block))


class LiveWatch(Watch):
    live = True

    def __init__(
        self,
        connect: Callable[[], Federation],
        archives: Callable[[], AbstractContextManager[Sequence[Bundle]]] = lambda: nullcontext(()),
    ) -> None:
        """A follower belongs to one thread, so `connect` must make a new federation each time.

        `archives` opens the bundles that hold pruned blobs.
        """
        super().__init__("Live")
        self._archives = archives
        self._connect, self._federation = connect, connect()
        self._ledger = LiveLedger(self._federation)
        self._seen: tuple[Head | None, float] = None, 0.0
        self._audited: Federation | None = None
        self._scratch = TemporaryDirectory(prefix="tocsin-explore-")
        self._progress = Path(self._scratch.name) / "progress"
        self._begin(self._ledger.addresses, self._read_blocks(None), self._ledger.head.number)

    def read(self, seconds: float | None = None) -> None:
        try:
            self._federation.poll()
            last = self._ledger.head
            if last != self.head and not self._ledger.holds(self.head):
                with self.lock:
                    self.audit = None
                self._begin(self._ledger.addresses, self._read_blocks(None), last.number)
            self._extend(self._read_blocks(self.head), seconds)
            self._note_quiet()
        except Exception as error:
            # Whatever an endpoint answers, the thread must live to ask again.
            known = isinstance(error, KNOWN_ERRORS)
            why = str(error) if known else "The chain gave an answer that could not be read."
            trouble = f"{why} The pages stop at block {self.head.number}."
            if not known and trouble != self.trouble and not self.stop.is_set():
                log.exception("Reading the chain failed.")
            self._settle(trouble, self.reading_to)

    def _note_quiet(self) -> None:
        """A devnet makes a block only for a transaction, so between its rounds silence is no news."""
        history, block = self.index.history, self._federation.follower.head
        if self._seen[0] != self.head:
            self._seen = self.head, time.monotonic()
        since = None
        if block and time.monotonic() - self._seen[1] > QUIET_SECONDS:
            under_way = history.latest is not None and history.latest.ending is None
            starts = not (history.finished or history.paused)
            due = starts and max(time.time(), block.timestamp) > history.next_start + QUIET_SECONDS
            if under_way or due or self.index.last_block != block.number:
                since = block.timestamp
        with self.lock:
            if since != self.quiet_since:
                self.quiet_since = since
                self._changed()

    def tasks(self) -> list[Callable[[], None]]:
        def follow() -> None:
            while not self.stop.is_set():
                self.read()
                self.stop.wait(POLL_SECONDS)

        def audit() -> None:
            with self._scratch:
                while not self.stop.is_set():
                    last = self.audit
                    due = self.reading_to is None and not (last and last.ok and last.head == self.head)
                    started = time.monotonic()
                    if due:
                        self.check()
                    # A failed audit starts from the beginning each time, and must not take a whole core.
                    self.stop.wait(max(AUDIT_SECONDS, time.monotonic() - started) if due else POLL_SECONDS)

        return [follow, audit]

    def _run_audit(self) -> AuditReport:
        self._audited = federation = self._audited or self._connect()
        followed = federation.history
        federation.poll()
        # A follower starts a new history when the chain has dropped a block that it had read.
        if federation.history is not followed:
            self._progress.unlink(missing_ok=True)
        with self._archives() as bundles:
            return audit_ledger(LiveLedger(federation, bundles), progress=self._progress)

    def _read_blocks(self, after: Head | None) -> Iterator[tuple[Head, list[LedgerEvent]]]:
        for block in self._ledger.blocks(after.number + 1 if after else 0):
            if after and block.header.parent != after.hash:
                raise Unreachable("The chain changed while it was being read.")
            after = Head(block.header.number, block.header.hash)
            yield after, list(self._ledger.events_in(block))
