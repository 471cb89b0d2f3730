"""A keyholder's duties: keep a fresh key published, check updates, and give totals of whole cohorts only."""

import logging
import time
from collections.abc import Callable
from functools import reduce
from operator import or_
from pathlib import Path

from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.phase_age import PhaseClock
from tocsin_ledger.record.types import Key, Round
from tocsin_ledger.rounds.envelopes import Shares, owner_of
from tocsin_ledger.rounds.sums import KeyholderAnswer, RoundSums
from tocsin_ledger.terms import Phase, bitmap_of
from tocsin_node.rounds.keyring import Keyring
from tocsin_node.rounds.once_per_round import OncePerRound

log = logging.getLogger(__name__)

REPUBLISH_SECONDS = 60
"""A key that was sent may take this long to be read back from the ledger."""


class Keyholder:
    """Every site has one. It holds no key while the ledger does not name the site."""

    def __init__(
        self, federation: Federation, sums: Callable[[Round], RoundSums], clock: PhaseClock, state: Path
    ) -> None:
        self._federation, self._sums, self._clock = federation, sums, clock
        self._keyring = Keyring(state / "keys")
        self._once = OncePerRound(state / "shares.journal", "totals")
        self._sent = b"", 0.0

    def keep_key(self) -> None:
        """Erasing comes before publishing, so that it goes on when no transaction does."""
        history, me = self._federation.history, self._federation.me
        key, round_ = history.key, history.latest
        named = key and me.present and key.keyholders >> me.number & 1
        fresh = self._keyring.current(key.epoch, key.bits) if key and named else None
        in_use = [self._modulus(key), self._modulus(round_.key if round_ and round_.ending is None else None)]
        self._keyring.keep_only([*in_use, fresh.public.modulus if fresh else b""])
        if not key or not fresh or (modulus := fresh.public.modulus) == self._modulus(key):
            return
        if self._sent[0] != modulus or time.monotonic() > self._sent[1] + REPUBLISH_SECONDS:
            proof = fresh.prove(owner_of(history.addresses, me.account))
            self._federation.call("Members", "publishKey", key.epoch, modulus, proof)
            self._sent = modulus, time.monotonic()
            log.info("Published a new key.")

    def give_totals(self) -> None:
        history, me = self._federation.history, self._federation.me.number
        round_ = history.latest
        if not round_ or round_.phase not in (Phase.OPEN, Phase.SCORE):
            return
        if me not in round_.key.published or me in round_.shares:
            return
        sums = self._sums(round_)
        sums.fetch_updates()
        if sums.unfetched() and self._is_early(round_):
            return

        self._federation.ipfs.pin([round_.updates[site].blob for site in sums.updates])
        subject = b"".join(
            sums.envelopes.update_header(s) + p.blob.hash for s, p in sorted(round_.updates.items())
        )
        entry = self._once.once(round_.number, subject, lambda: self._answer(sums))
        invalid, unfetched = int.from_bytes(entry[:32]), int.from_bytes(entry[32:64])
        blob = self._federation.ipfs.put(entry[64:])
        self._federation.call("Rounds", "share", round_.number, blob.hash, blob.cid, invalid, unfetched)
        log.info("Gave totals.", extra={"round": round_.number})
        for name in map(history.name, sorted(sums.unfetched())):
            log.warning(
                "The update of %s could not be fetched.", name, extra={"round": round_.number, "member": name}
            )

    def second_complaints(self) -> None:
        """Blame takes a majority. So when a site has wronged only a few keyholders, and its cohort stays sealed for
        want of their totals, the others check their proof and mark it too."""
        history, me = self._federation.history, self._federation.me.number
        round_ = history.latest
        if not round_ or round_.phase is not Phase.OPEN or me not in round_.shares:
            return
        accused = reduce(or_, (p.invalid for p in round_.shares.values())) & ~round_.shares[me].invalid
        shut = {c for c in round_.whole_cohorts() if round_.cohorts[c] & accused and c not in round_.sums}
        if not shut or (round_.awaited() and self._is_early(round_)):
            return
        sums = self._sums(round_)
        stuck = shut - sums.open(shut.intersection(round_.openable_cohorts())).keys()
        if stuck and (
            guilty := bitmap_of(sums.convicted()) & accused & sum(round_.cohorts[c] for c in stuck)
        ):
            self._federation.call("Rounds", "second", round_.number, guilty)
            log.info("Seconded another keyholder's complaint.", extra={"round": round_.number})

    def _is_early(self, round_: Round) -> bool:
        return self._clock.age(round_) < self._federation.history.terms.phase_seconds / 3

    def _modulus(self, key: Key | None) -> bytes:
        published = key.published.get(self._federation.me.number) if key else None
        return published.modulus if published else b""

    def _answer(self, sums: RoundSums) -> bytes:
        round_, me = sums.round, self._federation.me.number
        if me in sums.envelopes.keys and (key := self._keyring.find(self._modulus(round_.key))):
            answer = sums.answer(me, key)
        else:
            # Saying so at once keeps the round from waiting for totals that cannot come.
            log.warning(
                "This node has no usable key for the round, so it gives no totals.",
                extra={"round": round_.number},
            )
            answer = KeyholderAnswer(Shares({}, {}), 0, bitmap_of(round_.updates))
        marks = answer.invalid.to_bytes(32) + answer.unfetched.to_bytes(32)
        return marks + sums.envelopes.encode_shares(answer.shares)
