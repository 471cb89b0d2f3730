"""Finds members by name, number or account, rounds by number, and anything by the start of its hash or CID."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.bundle import Head
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.record.types import Round
from tocsin_web.explorer.index import SHORTEST_CID, SHORTEST_HASH, Index, cid_clue, hash_clue

MOST_HITS = 50

_HASH = re.compile(f"(?:0x)?([0-9a-f]{{{SHORTEST_HASH},64}})")


@dataclass(frozen=True)
class Hit:
    what: str
    value: str
    page: str
    """The kind of page that shows it: "site", "round", "model", "alerts", "federation", or "" for none."""
    number: int | None = None
    member: int | None = None


def search(index: Index, blocks: Sequence[Head], query: str) -> list[Hit]:
    """At most one more than MOST_HITS, so that the caller can tell when there are more."""
    query = query.strip()
    return list(islice(_Search(index, query).hits(blocks), MOST_HITS + 1)) if query else []


def _loosely(name: str) -> str:
    """The same for "site-04", "site_4" and "Site 4"."""
    pieces = re.findall(r"[0-9]+|[^\W\d_]+", name.casefold())
    return f" {' '.join(piece.lstrip('0') or '0' for piece in pieces)} "


class _Search:
    def __init__(self, index: Index, query: str) -> None:
        self._index, self._history = index, index.history
        self._text = query.casefold()
        found = _HASH.fullmatch(self._text)
        self._digits = found[1] if found else ""
        self._bytes = bytes.fromhex(self._digits[: len(self._digits) // 2 * 2])
        self._cid = self._text.removeprefix("ipfs://").removeprefix("/ipfs/")
        if len(self._cid) < SHORTEST_CID:
            self._cid = ""

    def hits(self, blocks: Sequence[Head]) -> Iterator[Hit]:
        numbered = re.fullmatch(r"(?:round\s*)?([0-9]{1,10})", self._text)
        if numbered and int(numbered[1]) in self._history.rounds:
            yield Hit("Round", "", "round", int(numbered[1]))
        loose = _loosely(self._text)
        for member in self._history.members.values():
            named = self._text in member.name.casefold() or (loose.strip() and loose in _loosely(member.name))
            numbered_so = loose in (f" site {member.number} ", f" member {member.number} ")
            if named or numbered_so or self._is_account(member.account):
                yield Hit("Member", member.account, "site", member.number)
        yield from self._in_federation(blocks)
        if self._digits or self._cid:
            yield from self._in_records()

    def _in_federation(self, blocks: Sequence[Head]) -> Iterator[Hit]:
        history, addresses = self._history, self._history.addresses
        accounts = {
            "Admin": history.admin,
            "Nominated admin": history.nominee,
            "Rounds contract": addresses.rounds,
            "Members contract": addresses.members,
            "Rules contract": addresses.rules,
            "Alerts contract": addresses.alerts,
        }
        for what, account in accounts.items():
            if account and (self._is_account(account) or f" {what.casefold()}".endswith(f" {self._text}")):
                yield Hit(what, account, "federation")
        for block in blocks:
            if block == blocks[-1] and (self._text == "head" or self._matches(block.hash)):
                yield Hit(f"Head, block {block.number:,}", to_hex(block.hash), "federation")
            elif self._matches(block.hash):
                yield Hit(f"Block {block.number:,}", to_hex(block.hash), "")

    def _is_account(self, account: str) -> bool:
        return bool(self._digits) and account.lower().removeprefix("0x").startswith(self._digits)

    def _in_records(self) -> Iterator[Hit]:
        for number, model in self._index.models.items():
            if self._matches(model.hash):
                yield Hit("Model", model.hash.hex(), "model", number)
            for cid in {posting.blob.cid for posting in model.checkpoints} if self._cid else ():
                if cid.startswith(self._cid):
                    yield Hit("Checkpoint", cid, "model", number)
        clues = [hash_clue(self._bytes)] if self._digits else []
        clues += [cid_clue(self._cid)] if self._cid else []
        likely = {number for clue in clues for number, held in self._index.clues.items() if clue in held}
        for number in sorted(likely, reverse=True):
            yield from self._in_round(self._history.rounds[number]) if number else self._in_alerts()
            for digest in filter(self._matches, self._index.sent[number]):
                transaction = self._index.transactions[digest]
                if transaction.event != "AlertsPosted":
                    what = f"{transaction.event} transaction in block {transaction.block:,}"
                    yield Hit(what, to_hex(digest), "round" if number else "", number)

    def _in_alerts(self) -> Iterator[Hit]:
        for place, batch in enumerate(self._history.alerts):
            value = (
                to_hex(batch.transaction) if self._matches(batch.transaction) else self._in_blob(batch.blob)
            )
            if value:
                yield Hit("Alert batch", value, "alerts", place, batch.member)

    def _in_round(self, round_: Round) -> Iterator[Hit]:
        kinds: dict[str, Iterable[Posting]] = {
            "Sealed update": round_.updates.values(),
            "Decryption shares" if round_.version == 1 else "Totals": round_.shares.values(),
            "Opening": round_.openings.values(),
        }
        for what, postings in kinds.items():
            for posting in postings:
                if value := self._in_blob(posting.blob):
                    yield Hit(what, value, "round", round_.number, posting.member)
        sums = {report.sums for report in round_.reports.values()}
        candidates = {digest for ballot in round_.ballots.values() for digest in ballot.candidates}
        if round_.model:
            candidates.discard(round_.model.hash)
        for what, digests in (("Opened sums", sums), ("Candidate model", candidates)):
            for digest in sorted(filter(self._matches, digests)):
                yield Hit(what, digest.hex(), "round", round_.number)

    def _in_blob(self, blob: Blob) -> str:
        if self._cid and blob.cid.startswith(self._cid):
            return blob.cid
        return blob.hash.hex() if self._matches(blob.hash) else ""

    def _matches(self, digest: bytes) -> bool:
        return bool(self._digits) and digest.startswith(self._bytes) and digest.hex().startswith(self._digits)
