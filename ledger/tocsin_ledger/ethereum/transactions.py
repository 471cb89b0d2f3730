"""A signed transaction, in the bytes that the chain hashed. All of it is untrusted."""

from functools import cached_property, lru_cache

import rlp
from coincurve import PublicKey
from eth_hash.auto import keccak
from eth_utils.address import to_checksum_address
from rlp.codec import length_prefix

from tocsin_ledger.ethereum.fields import (
    Damaged,
    as_bytes,
    as_number,
    untyped,
)

_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0
_NONCE_AND_TO = {0: (0, 3), 1: (1, 4), 2: (1, 5), 3: (1, 5), 4: (1, 5)}


class SignedTransaction:
    def __init__(self, signed: bytes) -> None:
        self._signed = signed
        self.kind, self._items = untyped(signed, 9)
        if self.kind not in _NONCE_AND_TO:
            raise Damaged(f"A transaction has the unknown type {self.kind}.")
        nonce, to = _NONCE_AND_TO[self.kind]
        self.nonce = as_number(self._items[nonce], 8)
        self.to = "0x" + address.hex() if (address := as_bytes(self._items[to])) else ""
        """In lower case, and empty for a creation."""
        self.data = as_bytes(self._items[to + 2])

    @cached_property
    def hash(self) -> bytes:
        return keccak(self._signed)

    @cached_property
    def chain_id(self) -> int | None:
        """None for a signature that is valid on every chain."""
        if self.kind:
            return as_number(self._items[0])
        v = as_number(self._items[-3])
        return (v - 35) // 2 if v >= 35 else None

    @cached_property
    def sender(self) -> str:
        """The account that the signature recovers, or "" if it is no signature."""
        v, r, s = map(as_number, self._items[-3:])
        body = b"".join(self._items[:-3])
        if not self.kind:
            if self.chain_id is not None:
                body += rlp.encode(self.chain_id) + 2 * rlp.encode(0)
            v -= 27 if self.chain_id is None else 35 + 2 * self.chain_id
        digest = keccak((bytes([self.kind]) if self.kind else b"") + length_prefix(len(body), 0xC0) + body)
        if v not in (0, 1) or s > _HALF_ORDER:
            return ""
        try:
            key = PublicKey.from_signature_and_message(
                r.to_bytes(32) + s.to_bytes(32) + bytes([v]), digest, None
            )
        except ValueError:
            return ""
        return _account(key.format(compressed=False))

    @property
    def created(self) -> str | None:
        """The contract that it creates if it succeeds, in lower case."""
        return created_by(self.sender, self.nonce) if not self.to and self.sender else None


def created_by(account: str, nonce: int) -> str:
    return "0x" + keccak(rlp.encode([bytes.fromhex(account[2:]), nonce]))[12:].hex()


@lru_cache(maxsize=512)
def _account(public_key: bytes) -> str:
    return to_checksum_address(keccak(public_key[1:])[12:])
