"""The bytes that members put on IPFS in a round. Every size follows from the round, so none is declared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from io import BytesIO

from eth_account.signers.local import LocalAccount

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.accounts import SIGNATURE_BYTES, sign
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Key, Round
from tocsin_ledger.rounds.signed_updates import unframed
from tocsin_ledger.terms import Addresses, bitmap_of, sites_of
from tocsin_sealing import SCALAR_BITS, CohortPlan, Complaint, PublicKey, SealedUpdate, SealingError, Total

_UPDATE, _SHARES = b"tocsin update 2\n", b"tocsin shares 2\n"
_BITMAP_BYTES = 32


@dataclass(frozen=True)
class Shares:
    """What one keyholder makes of its shares in a round."""

    totals: Mapping[int, Total]
    """By cohort."""
    complaints: Mapping[int, Complaint]
    """By the site accused."""


def owner_of(addresses: Addresses, account: str) -> bytes:
    """What a keyholder's proof of its key is bound to."""
    return addresses.chain_id.to_bytes(32) + from_hex(addresses.rounds) + from_hex(account)


def keys_of(history: History, key: Key) -> dict[int, PublicKey | str]:
    """For each keyholder that has published a key, that key or what is wrong with it."""
    return {
        site: _proven(held.modulus, held.proof, owner_of(history.addresses, history.members[site].account))
        for site, held in key.published.items()
    }


@lru_cache(maxsize=32)
def _proven(modulus: bytes, proof: bytes, owner: bytes) -> PublicKey | str:
    try:
        return PublicKey.proven(modulus, proof, owner)
    except SealingError as error:
        return str(error)


class Envelopes:
    """The formats of one round."""

    def __init__(self, history: History, round_: Round) -> None:
        self._history, self._round = history, round_
        self.packing = history.charter.packing_for(round_.cohorts)
        keys, addresses = keys_of(history, round_.key), history.addresses
        self.bad_keys = {site: flaw for site, flaw in keys.items() if isinstance(flaw, str)}
        self.keys = {site: key for site, key in keys.items() if isinstance(key, PublicKey)}
        in_order = tuple(map(self.keys.get, sites_of(round_.key.keyholders)))
        count = self.packing.plaintext_count(history.charter.weight_count, SCALAR_BITS)
        place = addresses.chain_id, from_hex(addresses.rounds), round_.number, round_.parent.hash
        self.plans = [CohortPlan(*place, roster, in_order, count) for roster in round_.cohorts]
        """By cohort."""
        self._shares_header = _SHARES + round_.number.to_bytes(4)

    def plan_of(self, site: int) -> CohortPlan:
        cohort = self._round.cohort_of(site)
        if cohort is None:
            raise BadBlob(f"Site {site} is in no cohort of this round.")
        return self.plans[cohort]

    @cached_property
    def update_bytes(self) -> int:
        """The same for every cohort, since a round's keys are of one size."""
        return len(_UPDATE) + 32 + SealedUpdate.size(self.plans[0]) + SIGNATURE_BYTES

    @cached_property
    def shares_bytes(self) -> int:
        """At most: a total of every cohort, and a complaint about every site."""
        plan, sites = self.plans[0], sum(self._round.cohorts).bit_count()
        complaint = max((Complaint.size(plan, holder) for holder in plan.holders), default=0)
        return (
            len(self._shares_header)
            + 2 * _BITMAP_BYTES
            + len(self.plans) * Total.size(plan)
            + sites * complaint
        )

    def update_header(self, site: int) -> bytes:
        """Names the chain, contract, round, parent model, roster, keys, sender and packing."""
        return _UPDATE + sha256(
            self.plan_of(site).fingerprint + bytes([site]) + self.packing.radix.to_bytes(4)
        )

    def encode_update(self, sealed: SealedUpdate, account: LocalAccount) -> bytes:
        body = self.update_header(sealed.sender) + sealed.to_bytes()
        return body + sign(account, sha256(body))

    def decode_update(self, site: int, data: bytes) -> SealedUpdate:
        """Checks the form and the signature, but not the proofs."""
        header, sender = self.update_header(site), self._history.members[site].account
        sealed = unframed(data, size=self.update_bytes, tag=_UPDATE, header=header, sender=sender)
        try:
            return SealedUpdate.from_bytes(self.plan_of(site), site, sealed)
        except SealingError as error:
            raise BadBlob(str(error)) from None

    def encode_shares(self, shares: Shares) -> bytes:
        """After the header, a bitmap of cohorts and their totals, then a bitmap of sites and the complaints."""
        data = self._shares_header
        for parts in (shares.totals, shares.complaints):
            data += bitmap_of(parts).to_bytes(_BITMAP_BYTES) + b"".join(
                parts[i].to_bytes() for i in sorted(parts)
            )
        return data

    def decode_shares(self, keyholder: int, data: bytes) -> Shares:
        read, holder = BytesIO(data).read, self._round.key.holder(keyholder)
        refusal = BadBlob("The blob does not hold this round's totals and complaints.")

        def listed(among: int) -> list[int]:
            bitmap = read(_BITMAP_BYTES)
            if len(bitmap) != _BITMAP_BYTES or int.from_bytes(bitmap) & ~among:
                raise refusal
            return sites_of(int.from_bytes(bitmap))

        if read(len(self._shares_header)) != self._shares_header:
            raise refusal
        try:
            plans = {cohort: self.plans[cohort] for cohort in listed((1 << len(self.plans)) - 1)}
            totals = {
                cohort: Total.from_bytes(plan, read(Total.size(plan))) for cohort, plan in plans.items()
            }
            plans = {site: self.plan_of(site) for site in listed(bitmap_of(self._round.updates))}
            complaints = {
                site: Complaint.from_bytes(plan, holder, read(Complaint.size(plan, holder)))
                for site, plan in plans.items()
            }
        except SealingError as error:
            raise BadBlob(str(error)) from None
        if read(1):
            raise refusal
        return Shares(totals, complaints)
