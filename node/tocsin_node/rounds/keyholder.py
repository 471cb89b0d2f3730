"""A keyholder's duties: check updates, and give shares of whole cohorts only."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tocsin_ledger.governance.ceremony import fetch_share
from tocsin_ledger.key_files import read_secret, write_secret
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.model_store import ModelStore
from tocsin_ledger.member.phase_age import PhaseClock
from tocsin_ledger.record.history import public_key
from tocsin_ledger.record.types import Key
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.terms import Phase, bitmap_of, sites_of
from tocsin_node.rounds.once_per_round import OncePerRound
from tocsin_sealing import KeyShare, give_share, multiply
from tocsin_system.cores import cores

log = logging.getLogger(__name__)


class Keyholder:
    """Every site has one. It does nothing while the ledger does not name the site."""

    def __init__(
        self,
        federation: Federation,
        models: ModelStore,
        clock: PhaseClock,
        state: Path,
        encryption_key: bytes,
    ) -> None:
        self._federation, self._models, self._clock = federation, models, clock
        self._state, self._encryption_key = state, encryption_key
        self._once = OncePerRound(state / "shares.journal", "shares")
        self._shares: dict[Key, KeyShare] = {}

    def collect_share(self) -> None:
        """Saves a new key's share at once, while its ceremony is sure to be within reach."""
        if (key := self._federation.history.key) and self._holds(key):
            self._share(key)

    def give_shares(self) -> None:
        history, me = self._federation.history, self._federation.me.number
        round_ = history.latest
        if not round_ or round_.phase not in (Phase.OPEN, Phase.SCORE):
            return
        if not self._holds(round_.key) or me in round_.shares:
            return
        sums = self._models.sums(round_)
        sums.check_updates()
        if sums.unfetched() and self._clock.age(round_) < history.terms.phase_seconds / 3:
            return

        self._federation.ipfs.pin([round_.updates[site].blob for site in sums.checked])
        subject = b"".join(
            sums.envelopes.update_header(s) + p.blob.hash for s, p in sorted(round_.updates.items())
        )
        entry = self._once.once(round_.number, subject, lambda: self._marks_and_shares(sums))
        invalid, unfetched = int.from_bytes(entry[:32]), int.from_bytes(entry[32:64])
        blob = self._federation.ipfs.put(entry[64:])
        self._federation.call("Rounds", "share", round_.number, blob.hash, blob.cid, invalid, unfetched)
        log.info("Gave shares.", extra={"round": round_.number})
        for name in map(history.name, sites_of(unfetched)):
            log.warning(
                "The update of %s could not be fetched.", name, extra={"round": round_.number, "member": name}
            )

    def _holds(self, key: Key) -> bool:
        return bool(key.keyholders >> self._federation.me.number & 1)

    def _marks_and_shares(self, sums: RoundSums) -> bytes:
        round_, key, share = sums.round, sums.envelopes.key, self._share(sums.round.key)
        rosters = {cohort: sites_of(round_.cohorts[cohort]) for cohort in round_.whole_cohorts()}
        with ThreadPoolExecutor(cores()) as pool:
            jobs = {
                cohort: pool.submit(give_share, key, share, multiply(key, [sums.checked[s] for s in roster]))
                for cohort, roster in rosters.items()
                if all(site in sums.checked for site in roster)
            }
        shares = {cohort: job.result() for cohort, job in jobs.items()}
        marks = (bitmap_of(sites).to_bytes(32) for sites in (sums.bad_updates, sums.unfetched()))
        return b"".join(marks) + sums.envelopes.shares.encode(shares)

    def _share(self, key: Key) -> KeyShare:
        if key not in self._shares:
            path = self._state / f"share-{public_key(key).fingerprint.hex()[:16]}.key"
            if not path.exists():
                me, ipfs = self._federation.me, self._federation.ipfs
                share = fetch_share(ipfs, key, me.number, me.account, self._encryption_key)
                ipfs.pin([key.ceremony])
                write_secret(path, share.to_bytes())
            self._shares[key] = KeyShare.from_bytes(public_key(key), read_secret(path))
        return self._shares[key]
