"""The watch list as a site holds it: `watchlist.json`, which detection and blocking read."""

import time
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field

from tocsin_detector.alerts.watch_file import Watched, WatchFile
from tocsin_ledger.blobs.multiaddr import PEER
from tocsin_ledger.key_files import write_secret
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.record.history import History
from tocsin_ledger.terms import TRUST_SCALE
from tocsin_node.sharing.addresses import Boundary
from tocsin_node.sharing.inbox import Inbox
from tocsin_node.sharing.listing import Listing, Say, derive, trusted_sites

WATCHLIST_FILE = "watchlist.json"
MOST_EVIDENCE = 8
"""Reports shown for one address. With the limit on addresses it keeps the file under 32 MiB."""
FIRST_READ_SECONDS = 15.0


class Evidence(BaseModel):
    site: str
    """The member's name: untrusted text."""
    trust: float
    first: int
    last: int
    flows: int
    handshakes: int
    direction: Literal["inbound", "outbound"]
    protocol: int | None
    port: int | None
    transaction: str

    def __str__(self) -> str:
        port = f" on port {self.port}" if self.port else ""
        return f"{self.site} (trust {self.trust:.2f}): {self.flows:,} {self.direction} flows{port}"


class WatchEntry(Watched):
    expires: int
    trust: float
    """The sum over those sites."""
    last: int
    """The latest flow that any of them saw."""
    evidence: list[Evidence]
    """The reports with the most flows."""


class Peer(BaseModel):
    member: str
    host: str


class WatchList(WatchFile):
    version: Literal[1] = 1
    chain_id: int = 0
    contract: str = ""
    entries: list[WatchEntry] = Field(default_factory=list)
    not_outside: int = 0
    """How many listed addresses are left out because they are not outside this site."""
    peers: list[Peer] = Field(default_factory=list)
    """The hosts that members have announced. They are here so that no list is ever read without them."""

    @classmethod
    def of(cls, history: History, inbox: Inbox, boundary: Boundary, now: float) -> Self:
        trust = trusted_sites(history)
        listings = derive(inbox.says, trust, now)
        entries = [_entry(history, each, trust) for each in listings if boundary.is_outside(each.address)]
        return cls(
            chain_id=history.addresses.chain_id,
            contract=history.addresses.rounds,
            entries=entries,
            not_outside=len(listings) - len(entries),
            peers=announced_peers(history),
        )


def announced_peers(history: History) -> list[Peer]:
    return [
        Peer(member=member.name, host=peer["host"])
        for member in history.members.values()
        if member.present and (peer := PEER.fullmatch(member.peer))
    ]


class WatchListKeeper:
    def __init__(self, federation: Federation, inbox: Inbox, boundary: Boundary, path: Path) -> None:
        self._federation, self._inbox, self._boundary, self._path = federation, inbox, boundary, path
        self._patient_until = time.monotonic() + FIRST_READ_SECONDS
        self._says: object = None
        self._basis: object = None
        self._started = False

    def keep_watch_list(self) -> None:
        now, history, inbox = time.time(), self._federation.history, self._inbox
        inbox.update(now)
        # After a restart the old file stands until the batches are read, or its blocks would all be lifted.
        patient = not self._started and time.monotonic() < self._patient_until
        if patient and self._path.exists() and inbox.waiting():
            return
        basis = (trusted_sites(history), announced_peers(history), now // 60)
        if inbox.says is self._says and basis == self._basis and self._path.exists():
            return
        content = WatchList.of(history, inbox, self._boundary, now).model_dump_json().encode()
        if not self._path.exists() or self._path.read_bytes() != content:
            write_secret(self._path, content)
        self._says, self._basis, self._started = inbox.says, basis, True


def _entry(history: History, listing: Listing, trust: dict[int, int]) -> WatchEntry:
    strongest = sorted(listing.says, key=lambda say: -say.report.flows)[:MOST_EVIDENCE]
    return WatchEntry(
        address=listing.address,
        expires=listing.expires,
        sites=len(listing.says),
        trust=listing.trust / TRUST_SCALE,
        last=listing.says[0].seen,
        evidence=[_evidence(history, say, trust[say.posting.member]) for say in strongest],
    )


def _evidence(history: History, say: Say, trust: int) -> Evidence:
    report = say.report
    return Evidence(
        site=history.name(say.posting.member),
        trust=trust / TRUST_SCALE,
        first=min(report.first, say.seen),
        last=say.seen,
        flows=report.flows,
        handshakes=min(report.handshakes, report.flows),
        direction="outbound" if report.outbound else "inbound",
        protocol=report.protocol or None,
        port=report.port or None,
        transaction=f"0x{say.posting.transaction.hex()}",
    )
