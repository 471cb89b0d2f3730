"""From a round's blobs to its sums, and to whoever posted something wrong. Members and auditors share it."""

from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tocsin_ledger.blobs.blob import BlobSource, fetch_all
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.envelopes import Envelopes, Shares
from tocsin_ledger.rounds.faults import Fault, bytes_of
from tocsin_ledger.terms import bitmap_of
from tocsin_sealing import (
    CannotOpen,
    CheckedUpdate,
    InvalidProof,
    PrivateKey,
    SealedUpdate,
    add_points,
    check_updates,
    complain,
    give_total,
    open_sum,
    totals_hold,
    verify_complaint,
)
from tocsin_system.cores import cores


@dataclass(frozen=True)
class KeyholderAnswer:
    """`shares` goes on IPFS, and the two bitmaps of sites on the chain."""

    shares: Shares
    invalid: int
    unfetched: int


class RoundSums:
    """Each method does what can be done with the blobs that can be had now, and may be called again."""

    def __init__(
        self, history: History, round_: Round, source: BlobSource, on_fault: Callable[[Fault], None]
    ) -> None:
        self.round = round_
        self.envelopes = Envelopes(history, round_)
        self.updates: dict[int, SealedUpdate] = {}
        """Well formed, signed, and with the commitment that is on the chain. Their proofs are unchecked."""
        self.bad_updates: set[int] = set()
        self.shares: dict[int, Shares | None] = {}
        """By keyholder. None stands for a blob that is malformed."""
        self.upheld: set[tuple[int, int]] = set()
        """The keyholder and the site of each complaint that has been verified."""
        self._name, self._source, self._on_fault = history.name, source, on_fault
        self._sums: dict[int, list[int]] = {}
        self._tried: dict[int, set[int]] = {}
        self._faults: set[Fault] = set()

    def fetch_updates(self) -> None:
        postings = [self.round.updates[site] for site in sorted(self.unfetched())]
        for posting, data in fetch_all(self._source, postings, self.envelopes.update_bytes):
            site = posting.member
            try:
                update = self.envelopes.decode_update(site, bytes_of(data))
                if update.commitments[0] != self.round.updates[site].commitment:
                    raise BadBlob("The update's commitment is not the one that its sender put on the chain.")
                self.updates[site] = update
            except BadBlob as error:
                self.bad_updates.add(site)
                self._blame(site, "update", str(error))

    def unfetched(self) -> set[int]:
        return self.round.updates.keys() - self.updates.keys() - self.bad_updates

    def check_updates(self, keyholders: Collection[int]) -> dict[int, CheckedUpdate]:
        """Checks the proofs of the updates at hand, as far as they concern these keyholders."""
        holders = set(map(self.round.key.holder, keyholders))
        checked = {u.sealed.sender: u for u in check_updates(list(self.updates.values()), holders)}
        for site, update in checked.items():
            if update.holders != holders:
                self._blame(site, "update", "The update does not prove that its sender knows what is in it.")
        return checked

    def answer(self, keyholder: int, key: PrivateKey) -> KeyholderAnswer:
        """A total of each cohort whose updates are all at hand and right, and a complaint about each wrong share."""
        holder = self.round.key.holder(keyholder)
        proven = {site: update for site, update in self.check_updates([keyholder]).items() if update.holders}
        whole = {
            cohort: [proven[site] for site in plan.sites]
            for cohort, plan in enumerate(self.envelopes.plans)
            if proven.keys() >= set(plan.sites)
        }
        # Every scorer waits for this, and long exponentiations let other threads run.
        with ThreadPoolExecutor(cores()) as pool:
            given = dict(zip(whole, pool.map(partial(give_total, key, holder), whole.values()), strict=True))
        totals = {cohort: total for cohort, total in given.items() if total}
        suspects = (update for cohort in whole.keys() - totals.keys() for update in whole[cohort])
        complaints = {u.sealed.sender: made for u in suspects if (made := complain(key, holder, u))}
        for site in complaints:
            self._uphold(keyholder, site)
        invalid = self.bad_updates | self.updates.keys() - proven.keys() | complaints.keys()
        return KeyholderAnswer(Shares(totals, complaints), bitmap_of(invalid), bitmap_of(self.unfetched()))

    def open(self, cohorts: Iterable[int]) -> dict[int, list[int]]:
        """The sums, blinding scalar last, of those cohorts that the posted totals open."""
        wanted = list(cohorts)
        if lacking := [cohort for cohort in wanted if cohort not in self._sums]:
            self._fetch_shares()
        for cohort in lacking:
            plan = self.envelopes.plans[cohort]
            totals = {
                self.round.key.holder(keyholder): shares.totals[cohort]
                for keyholder, shares in self.shares.items()
                if shares and cohort in shares.totals
            }
            if self._tried.get(cohort) != totals.keys():
                self._tried[cohort] = set(totals)
                commitment = add_points(self.round.updates[site].commitment for site in plan.sites)
                with suppress(CannotOpen):
                    self._sums[cohort] = open_sum(plan, totals, commitment)
        return {cohort: self._sums[cohort] for cohort in wanted if cohort in self._sums}

    def check_keyholders(self) -> None:
        """Reports each wrong key, total and complaint, and each site that a complaint convicts."""
        for keyholder, flaw in self.envelopes.bad_keys.items():
            self._blame(keyholder, "key", flaw)
        self.fetch_updates()
        self._fetch_shares()
        posted = {keyholder: shares for keyholder, shares in self.shares.items() if shares}
        claims = {}
        for keyholder, shares in posted.items():
            self._check_complaints(keyholder, shares)
            marks = self.round.shares[keyholder].invalid | self.round.shares[keyholder].unfetched
            for cohort, plan in enumerate(self.envelopes.plans):
                whole, total = self.round.updates.keys() >= set(plan.sites), shares.totals.get(cohort)
                if total is None:
                    if whole and not marks & plan.roster:
                        self._blame(
                            keyholder, "total", f"It gave no total of cohort {cohort}, and no reason."
                        )
                elif not whole or self.bad_updates.intersection(plan.sites):
                    self._blame(
                        keyholder, "total", f"It gave a total of cohort {cohort}, which had to stay sealed."
                    )
                elif self.updates.keys() >= set(plan.sites):
                    updates = [self.updates[site] for site in plan.sites]
                    claims[keyholder, cohort] = self.round.key.holder(keyholder), total, updates
        for (keyholder, cohort), holds in zip(claims, totals_hold(list(claims.values())), strict=True):
            if not holds:
                self._blame(
                    keyholder,
                    "total",
                    f"Its total of cohort {cohort} is not the one that the sites committed to.",
                )

    def convicted(self) -> set[int]:
        """The sites that anyone can show to have wronged a keyholder, by a proof that fails or by a complaint."""
        self.check_keyholders()
        keys = self.envelopes.keys
        unproven = {
            site for site, update in self.check_updates(keys).items() if len(update.holders) < len(keys)
        }
        return unproven | {site for _, site in self.upheld}

    def _check_complaints(self, keyholder: int, shares: Shares) -> None:
        """Stops at the first false one, so that a liar cannot make everyone check a hundred."""
        for site, complaint in shares.complaints.items():
            if site in self.updates and (keyholder, site) not in self.upheld:
                try:
                    verify_complaint(self.round.key.holder(keyholder), self.updates[site], complaint)
                except InvalidProof as error:
                    self._blame(
                        keyholder, "complaint", f"Its complaint about {self._name(site)} is false. {error}"
                    )
                    return
                self._uphold(keyholder, site)

    def _uphold(self, keyholder: int, site: int) -> None:
        self.upheld.add((keyholder, site))
        self._blame(
            site, "share", f"Its share for {self._name(keyholder)} is not the one that it committed to."
        )

    def _fetch_shares(self) -> None:
        postings = [
            posting for keyholder, posting in self.round.shares.items() if keyholder not in self.shares
        ]
        for posting, data in fetch_all(self._source, postings, self.envelopes.shares_bytes):
            try:
                self.shares[posting.member] = self.envelopes.decode_shares(posting.member, bytes_of(data))
            except BadBlob as error:
                self.shares[posting.member] = None
                self._blame(posting.member, "total", str(error))

    def _blame(self, member: int, kind: str, sentence: str) -> None:
        if (fault := Fault(member, kind, sentence)) not in self._faults:
            self._faults.add(fault)
            self._on_fault(fault)
