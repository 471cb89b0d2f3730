"""From the blobs of a version 1 round to its proven sums and candidate models."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from tocsin_ledger.blobs.blob import BlobSource, Posting, fetch_all
from tocsin_ledger.errors import BadBlob, LedgerError, Unreachable
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.checkpoints import Weights
from tocsin_ledger.rounds.faults import Fault, bytes_of
from tocsin_ledger.rounds.v1.envelopes import CohortParts, Part, ThresholdEnvelopes
from tocsin_ledger.terms import sites_of
from tocsin_sealing import CannotOpen, InvalidProof, OutOfRange
from tocsin_sealing.v1 import (
    CheckedUpdate,
    DecryptionShare,
    Opening,
    Product,
    SealedUpdate,
    check_updates,
    combine,
    multiply,
    verify_opening,
    verify_openings,
)
from tocsin_system.cores import cores

Sum = NDArray[np.int64]


class ThresholdSums:
    """Each method does what can be done with the blobs that can be had now, and may be called again."""

    def __init__(
        self, history: History, round_: Round, source: BlobSource, on_fault: Callable[[Fault], None]
    ) -> None:
        self.round = round_
        self.envelopes = ThresholdEnvelopes(history, round_)
        self.updates: dict[int, SealedUpdate] = {}
        """Well formed and signed; their proofs are unchecked."""
        self.checked: dict[int, CheckedUpdate] = {}
        self.bad_updates: set[int] = set()
        self.openings: dict[int, Opening] = {}
        """By cohort. Each is proven."""
        self._charter, self._source, self._on_fault = history.charter, source, on_fault
        self._products: dict[int, Product] = {}
        self._shares: dict[int, dict[int, DecryptionShare]] = {}
        self._hints: dict[int, dict[int, Opening]] = {}
        self._values: dict[int, Sum | None] = {}
        self._failed_with: dict[int, set[int]] = {}

    def fetch_updates(self, sites: Iterable[int]) -> None:
        known = self.updates.keys() | self.bad_updates
        postings = [
            self.round.updates[site] for site in sites if site in self.round.updates and site not in known
        ]
        for posting, data in fetch_all(self._source, postings, self.envelopes.update_bytes):
            try:
                self.updates[posting.member] = self.envelopes.decode_update(posting.member, bytes_of(data))
            except BadBlob as error:
                self._reject_update(posting.member, str(error))

    def check_updates(self) -> None:
        """Fetches every update and checks its proof of knowledge."""
        self.fetch_updates(self.round.updates)
        sites = sorted(self.updates.keys() - self.checked.keys())
        claims = [(self.updates[site], self.envelopes.context(site)) for site in sites]
        for site, checked in zip(sites, check_updates(self.envelopes.key, claims), strict=True):
            if checked:
                self.checked[site] = checked
            else:
                self._reject_update(site, "The update does not prove that its sender knows what is in it.")

    def _reject_update(self, site: int, sentence: str) -> None:
        self.updates.pop(site, None)
        self.bad_updates.add(site)
        self._on_fault(Fault(site, "update", sentence))

    def lacking(self, cohorts: Iterable[int]) -> list[int]:
        return [cohort for cohort in cohorts if cohort not in self.openings]

    def rebuild(self, parent: Weights) -> list[Weights]:
        """The candidates. Checking a posted opening is quicker than combining shares, so that comes first."""
        assert self.round.judgement is not None
        opened = sites_of(self.round.judgement.opened)
        self.open_from_hints(opened)
        self.open_from_shares(opened)
        if self.lacking(opened):
            raise Unreachable(
                f"The blobs that open round {self.round.number}'s sums are not all within reach."
            )
        return self.candidates(parent)

    def open_from_hints(self, cohorts: Collection[int], *, all_of_them: bool = False) -> None:
        """Verifies posted openings until these cohorts are open or, for an audit, until none is left."""
        if all_of_them or self.lacking(cohorts):
            self._read(self._hints, self.round.openings.values(), self.envelopes.openings, "opening")
        for posting in list(self.round.openings.values()):
            wanted = list(cohorts) if all_of_them else self.lacking(cohorts)
            if not wanted:
                return
            hinted = self._hints.get(posting.member, {})
            products = self._products_of([cohort for cohort in wanted if cohort in hinted])
            claims = {cohort: (product, hinted.pop(cohort)) for cohort, product in products.items()}
            self._verify(
                posting.member, {c: claim for c, claim in claims.items() if claim[1] != self.openings.get(c)}
            )

    def open_from_shares(self, cohorts: Collection[int]) -> None:
        if not (wanted := self.lacking(cohorts)):
            return
        self._read(self._shares, self.round.shares.values(), self.envelopes.shares, "shares")
        holders = sites_of(self.round.key.keyholders)
        jobs = []
        # Long exponentiations let other threads run.
        with ThreadPoolExecutor(cores()) as pool:
            for cohort, product in self._products_of(wanted).items():
                shares = {
                    holders.index(s): given[cohort] for s, given in self._shares.items() if cohort in given
                }
                if self._failed_with.get(cohort) != shares.keys():
                    jobs.append((cohort, shares, pool.submit(combine, self.envelopes.key, product, shares)))
        for cohort, shares, job in jobs:
            try:
                self.openings[cohort], wrong = job.result()
            except CannotOpen:
                self._failed_with[cohort] = set(shares)
                continue
            for holder in wrong:
                self._on_fault(Fault(holders[holder], "shares", f"The share for cohort {cohort} is wrong."))

    def hash(self, cohorts: Iterable[int]) -> bytes:
        """What scorers agree on. It covers the plaintexts only, since a proof has more than one form."""
        digest = hashlib.sha256(b"tocsin sums 1\n" + self.round.number.to_bytes(4))
        for cohort in sorted(cohorts):
            digest.update(bytes([cohort]))
            for plaintext in self.openings[cohort].plaintexts:
                digest.update(int(plaintext).to_bytes(self.envelopes.key.width))
        return digest.digest()

    def values(self, cohorts: Iterable[int]) -> dict[int, Sum | None]:
        """Each cohort's sum, or None if honest sites could not have made it."""
        return {cohort: self._value(cohort) for cohort in cohorts}

    def _value(self, cohort: int) -> Sum | None:
        if cohort not in self._values:
            plaintexts, sites = self.openings[cohort].plaintexts, self.round.cohorts[cohort].bit_count()
            try:
                self._values[cohort] = self.envelopes.packing.unpack(
                    plaintexts, self._charter.weight_count, sites, self.envelopes.key.bits
                )
            except OutOfRange:
                self._values[cohort] = None
        return self._values[cohort]

    def candidates(self, parent: Weights) -> list[Weights]:
        """The models that the contract's verdicts lead to. Every cohort that it judged must be open."""
        judgement = self.round.judgement
        assert judgement is not None
        opened = sites_of(judgement.opened)
        if self.hash(opened) != judgement.sums:
            raise LedgerError(
                f"Round {self.round.number}'s scorers agreed on sums that its updates do not give."
            )
        models: list[Weights] = self.round.rules.candidates(
            self._charter.quantum,
            parent,
            self.round.cohorts,
            self.values(opened),
            judgement.weights,
        )
        return models

    def _verify(self, member: int, claims: Mapping[int, tuple[Product, Opening]]) -> None:
        if len(claims) > 1:
            with suppress(InvalidProof):
                verify_openings(self.envelopes.key, list(claims.values()))
                self.openings |= {cohort: opening for cohort, (_, opening) in claims.items()}
                return
        for cohort, (product, opening) in claims.items():
            try:
                verify_opening(self.envelopes.key, product, opening)
                self.openings[cohort] = opening
            except InvalidProof:
                self._on_fault(Fault(member, "opening", f"The opening of cohort {cohort} fails its proof."))

    def _products_of(self, cohorts: Collection[int]) -> dict[int, Product]:
        rosters = {c: sites_of(self.round.cohorts[c]) for c in cohorts if c not in self._products}
        self.fetch_updates(site for roster in rosters.values() for site in roster)
        for cohort, roster in rosters.items():
            if all(site in self.updates for site in roster):
                self._products[cohort] = multiply(self.envelopes.key, [self.updates[site] for site in roster])
        return {cohort: self._products[cohort] for cohort in cohorts if cohort in self._products}

    def _read(
        self,
        into: dict[int, dict[int, Part]],
        postings: Iterable[Posting],
        form: CohortParts[Part],
        kind: str,
    ) -> None:
        for posting, data in fetch_all(
            self._source, [p for p in postings if p.member not in into], form.limit
        ):
            try:
                into[posting.member] = form.decode(bytes_of(data))
            except BadBlob as error:
                into[posting.member] = {}
                self._on_fault(Fault(posting.member, kind, str(error)))
