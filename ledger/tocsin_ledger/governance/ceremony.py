"""What a key ceremony leaves: the public key, and each share encrypted to its keyholder."""

from collections.abc import Sequence
from typing import Literal, Protocol, Self

from tocsin_ledger.blobs.blob import BlobSource
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.governance.documents import Address, Document
from tocsin_ledger.record.history import public_key
from tocsin_ledger.record.types import Key
from tocsin_sealing import KeyShare, deal_key, unwrap_share, wrap_share

MAX_CEREMONY_BYTES = 2**14


class Recipient(Protocol):
    @property
    def account(self) -> str: ...
    @property
    def encryption_key(self) -> bytes: ...


class Ceremony(Document):
    noun = "a key ceremony"

    version: Literal[1] = 1
    modulus: bytes
    shares: dict[Address, bytes]
    """In the order of the keyholders' member numbers."""

    @classmethod
    def hold(cls, keyholders: Sequence[Recipient], bits: int) -> Self:
        """The whole key exists only inside this call."""
        key, shares = deal_key(bits, len(keyholders))
        wrapped = {
            holder.account: wrap_share(share, holder.encryption_key, from_hex(holder.account))
            for holder, share in zip(keyholders, shares, strict=True)
        }
        return cls(modulus=int(key.n).to_bytes(key.width), shares=wrapped)


def fetch_ceremony(source: BlobSource, key: Key) -> Ceremony:
    return Ceremony.from_bytes(source.get(key.ceremony, MAX_CEREMONY_BYTES), f"The blob of key {key.epoch}")


def fetch_share(source: BlobSource, key: Key, site: int, account: str, encryption_key: bytes) -> KeyShare:
    """A keyholder's share of a key on the ledger, given its private encryption key."""
    ceremony = fetch_ceremony(source, key)
    if account not in ceremony.shares:
        raise LedgerError(f"The ceremony of key {key.epoch} holds no share for this keyholder.")
    share = unwrap_share(public_key(key), ceremony.shares[account], encryption_key, from_hex(account))
    if share.holder != key.holder(site):
        raise LedgerError(
            f"The ceremony of key {key.epoch} lists its keyholders in another order than the ledger."
        )
    return share
