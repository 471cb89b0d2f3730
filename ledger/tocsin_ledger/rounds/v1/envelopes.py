"""The bytes that members put on IPFS in a round of version 1."""

from functools import lru_cache
from typing import Generic, TypeVar

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.accounts import SIGNATURE_BYTES
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Key, Round
from tocsin_ledger.rounds.signed_updates import unframed
from tocsin_ledger.terms import sites_of
from tocsin_sealing import SealingError
from tocsin_sealing.v1 import Context, DecryptionShare, Opening, SealedUpdate, ThresholdKey

Part = TypeVar("Part", DecryptionShare, Opening)

_UPDATE = b"tocsin update 1\n"


@lru_cache(maxsize=4)
def _public_key(modulus: bytes, keyholders: int) -> ThresholdKey:
    return ThresholdKey(int.from_bytes(modulus), keyholders.bit_count())


def public_key(key: Key) -> ThresholdKey:
    return _public_key(key.modulus, key.keyholders)


class CohortParts(Generic[Part]):
    """A tag, the round, a bitmap of cohorts, and one part for each of those cohorts."""

    def __init__(self, name: str, part: type[Part], round_: Round, key: ThresholdKey, count: int) -> None:
        self._name, self._key, self._count = name, key, count
        self._part: type[Part] = part
        self._header = f"tocsin {name} 1\n".encode() + round_.number.to_bytes(4)
        self._cohorts = len(round_.cohorts)
        self._part_bytes = part.size(key, count)
        self.limit = len(self._header) + 32 + self._cohorts * self._part_bytes

    def decode(self, data: bytes) -> dict[int, Part]:
        start, size = len(self._header) + 32, self._part_bytes
        cohorts = int.from_bytes(data[len(self._header) : start])
        whole = len(data) == start + size * cohorts.bit_count()
        if not data.startswith(self._header) or cohorts >> self._cohorts or not whole:
            raise BadBlob(f"The blob does not hold this round's {self._name}.")
        try:
            return {
                cohort: self._part.from_bytes(self._key, self._count, data[start + i * size :][:size])
                for i, cohort in enumerate(sites_of(cohorts))
            }
        except SealingError as error:
            raise BadBlob(str(error)) from None


class ThresholdEnvelopes:
    """The formats of one round."""

    def __init__(self, history: History, round_: Round) -> None:
        self._history, self._round = history, round_
        self.key = public_key(round_.key)
        self.packing = history.charter.packing_for(round_.cohorts)
        self.count = self.packing.plaintext_count(history.charter.weight_count, self.key.bits)
        self.shares = CohortParts("shares", DecryptionShare, round_, self.key, self.count)
        self.openings = CohortParts("openings", Opening, round_, self.key, self.count)
        self.update_bytes = len(_UPDATE) + 32 + SealedUpdate.size(self.key, self.count) + SIGNATURE_BYTES

    def context(self, site: int) -> Context:
        addresses, round_ = self._history.addresses, self._round
        roster = next(roster for roster in round_.cohorts if roster >> site & 1)
        return Context(
            addresses.chain_id, from_hex(addresses.rounds), round_.number, round_.parent.hash, roster, site
        )

    def update_header(self, site: int) -> bytes:
        """Names the chain, contract, round, parent model, roster, sender, key and packing."""
        radix = self.packing.radix.to_bytes(4)
        return _UPDATE + sha256(self.context(site).to_bytes() + self.key.fingerprint + radix)

    def decode_update(self, site: int, data: bytes) -> SealedUpdate:
        """Checks the form and the signature, but not the proof."""
        header, sender = self.update_header(site), self._history.members[site].account
        sealed = unframed(data, size=self.update_bytes, tag=_UPDATE, header=header, sender=sender)
        try:
            return SealedUpdate.from_bytes(self.key, self.count, sealed)
        except SealingError as error:
            raise BadBlob(str(error)) from None
