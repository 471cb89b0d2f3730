"""Fetches and decrypts the live batches. Each sender has its own queue, so one cannot hold up another."""

import logging
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from tocsin_ledger.errors import BadBlob, IpfsDown, Unreachable
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.record.types import AlertsPosting
from tocsin_node.sharing.addresses import Address
from tocsin_node.sharing.batches import MAX_BATCH_BYTES, decrypt_batch, recipients_of
from tocsin_node.sharing.listing import Say, latest_says
from tocsin_node.sharing.reports import LIFETIME_SECONDS, Sighting

log = logging.getLogger(__name__)

_LONGEST_RETRY = 600.0
_IDLE_SECONDS = 60.0
_TURN_SECONDS = 0.5
"""After this a sender's queue is looked at again, so that a new batch never waits behind a backlog."""


@dataclass(frozen=True)
class Unread:
    """A batch that is out of reach for now."""

    problem: str
    tries: int
    retry_at: float

    def __str__(self) -> str:
        return self.problem


_UNTRIED = Unread("It has not arrived yet.", 0, 0)
Outcome = list[Sighting] | BadBlob | Unread


class Inbox:
    def __init__(self, federation: Federation, reader: int, encryption_key: bytes, *, hold: bool) -> None:
        """With `hold`, a keyholder pins each batch, so that none has only its sender to keep it."""
        self._federation, self._reader, self._key, self._hold = federation, reader, encryption_key, hold
        self._pool = ThreadPoolExecutor(128, "alerts")
        self._jobs: dict[int, Future[dict[AlertsPosting, Outcome]]] = {}
        self._outcomes: dict[AlertsPosting, Outcome] = {}
        self._counted: dict[int, list[AlertsPosting]] = {}
        self._live: list[AlertsPosting] = []
        self._latest: AlertsPosting | None = None
        self._idle_until = 0.0
        self.says: dict[int, dict[Address, Say]] = {}
        """By sender. It is the same object for as long as nothing changes."""

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def update(self, now: float, patience: float = 0.1) -> None:
        """Starts on what is new, and takes in what has arrived within `patience` seconds."""
        history = self._federation.history
        latest = history.alerts[-1] if history.alerts else None
        if latest is self._latest and not self._jobs and now < self._idle_until:
            return
        self._latest = latest
        self._live = [
            posting
            for posting in history.alerts
            if posting.time + LIFETIME_SECONDS > now and posting.recipients >> self._reader & 1
        ]
        by_sender = defaultdict(list)
        for posting in self._live:
            by_sender[posting.member].append(posting)
        hold = bool(self._hold and history.key and history.key.keyholders >> self._reader & 1)
        started = []
        for sender, postings in by_sender.items():
            if sender not in self._jobs and (due := self._due(postings)):
                self._jobs[sender] = self._pool.submit(self._fetch, due, hold)
                started.append(self._jobs[sender])
        wait(started, patience)
        for sender in [sender for sender, job in self._jobs.items() if job.done()]:
            self._note(self._jobs.pop(sender).result())
        self._outcomes = {p: outcome for p in self._live if (outcome := self._outcomes.get(p)) is not None}
        self._count(by_sender)
        settled = not any(isinstance(problem, Unread) for problem in self.problems().values())
        self._idle_until = now + _IDLE_SECONDS * settled

    def waiting(self, sender: int | None = None) -> bool:
        """Whether some batch, or one of this sender's, has yet to be tried."""
        return any(p not in self._outcomes and sender in (None, p.member) for p in self._live)

    def problems(self) -> dict[AlertsPosting, BadBlob | Unread]:
        """The live batches that give this member nothing."""
        outcomes = ((posting, self._outcomes.get(posting, _UNTRIED)) for posting in self._live)
        return {posting: outcome for posting, outcome in outcomes if not isinstance(outcome, list)}

    def _due(self, postings: list[AlertsPosting]) -> list[tuple[AlertsPosting, int]]:
        """With how often each was tried: the least tried first, and of those the newest."""
        due = []
        for posting in reversed(postings):
            outcome = self._outcomes.get(posting, _UNTRIED)
            if isinstance(outcome, Unread) and outcome.retry_at <= time.monotonic():
                due.append((posting, outcome.tries))
        return sorted(due, key=lambda pair: pair[1])

    def _fetch(self, due: list[tuple[AlertsPosting, int]], hold: bool) -> dict[AlertsPosting, Outcome]:
        ipfs, outcomes = self._federation.ipfs, dict[AlertsPosting, Outcome]()
        give_way = time.monotonic() + _TURN_SECONDS
        for posting, tries in due:
            try:
                batch = ipfs.get(posting.blob, MAX_BATCH_BYTES)
                recipients_of(batch)
                if hold:
                    ipfs.pin([posting.blob])
                outcomes[posting] = decrypt_batch(
                    batch, self._federation.addresses, posting.member, self._reader, self._key
                )
            except BadBlob as error:
                outcomes[posting] = BadBlob(str(error))  # Without the traceback, which holds the blob.
            except Unreachable as error:
                pause = 5 if isinstance(error, IpfsDown) else min(2.0 ** min(tries, 10), _LONGEST_RETRY)
                outcomes[posting] = Unread(str(error), tries + 1, time.monotonic() + pause)
            if time.monotonic() > give_way:
                break
        return outcomes

    def _note(self, outcomes: dict[AlertsPosting, Outcome]) -> None:
        self._outcomes |= outcomes
        for posting, outcome in outcomes.items():
            if self._hold and isinstance(outcome, BadBlob) and posting in self._live:
                name = self._federation.history.name(posting.member)
                log.warning(
                    "Passed over a batch of alerts from %s. %s", name, outcome, extra={"member": name}
                )

    def _count(self, by_sender: dict[int, list[AlertsPosting]]) -> None:
        says, counted = {}, {}
        for sender, postings in by_sender.items():
            batches = [(p, reports) for p in postings if isinstance(reports := self._outcomes.get(p), list)]
            counted[sender] = [posting for posting, _ in batches]
            unchanged = counted[sender] == self._counted.get(sender)
            says[sender] = self.says[sender] if unchanged else latest_says(batches)
        if counted != self._counted:
            self.says, self._counted = says, counted
