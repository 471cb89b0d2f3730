"""Headers, signed transactions and receipts, in the bytes that the chain hashed. All of it is untrusted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import rlp
from eth_hash.auto import keccak
from trie.hexary import HexaryTrie

from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.fields import (
    Damaged,
    as_bytes,
    as_list,
    as_number,
    iter_items,
    payload_of,
    untyped,
)
from tocsin_ledger.ethereum.transactions import SignedTransaction


@dataclass(frozen=True)
class Header:
    hash: bytes
    parent: bytes
    transactions_root: bytes
    receipts_root: bytes
    bloom: int
    number: int
    time: int

    def may_hold_logs_of(self, address: str) -> bool:
        """False is certain: a block's bloom filter covers every contract that logged in it."""
        bits = _bloom_bits(address)
        return self.bloom & bits == bits


@dataclass(frozen=True)
class EventLog:
    address: str
    """In lower case."""
    topics: list[bytes]
    data: bytes


class Transaction(SignedTransaction):
    """With its receipt."""

    def __init__(self, signed: bytes, receipt: bytes, gas_before: int) -> None:
        super().__init__(signed)
        status, gas, _, self._logs = untyped(receipt, 4)[1][:4]
        self.succeeded = as_number(status) == 1
        self.gas_after = as_number(gas, 8)
        self.gas = self.gas_after - gas_before

    def logs(self) -> Iterator[EventLog]:
        # Any stranger's transaction can hold more logs than a list may, so these are not counted.
        for log in iter_items(payload_of(self._logs, list)):
            address, topics, data = as_list(log, 3)[:3]
            yield EventLog(
                "0x" + as_bytes(address).hex(), list(map(as_bytes, as_list(topics))), as_bytes(data)
            )


@dataclass(frozen=True)
class Block:
    """A block in which the federation did nothing comes without transactions and receipts."""

    header_bytes: bytes
    signed: Sequence[bytes] = ()
    receipts: Sequence[bytes] = ()

    @cached_property
    def header(self) -> Header:
        fields = as_list(self.header_bytes, 15)
        return Header(
            hash=keccak(self.header_bytes),
            parent=as_bytes(fields[0]),
            transactions_root=as_bytes(fields[4]),
            receipts_root=as_bytes(fields[5]),
            bloom=as_number(fields[6], 256),
            number=as_number(fields[8], 8),
            time=as_number(fields[11], 8),
        )

    @cached_property
    def transactions(self) -> list[Transaction]:
        if len(self.signed) != len(self.receipts):
            raise Damaged(f"Block {self.header.number} does not have a receipt for each transaction.")
        found: list[Transaction] = []
        for signed, receipt in zip(self.signed, self.receipts, strict=True):
            found.append(Transaction(signed, receipt, found[-1].gas_after if found else 0))
        return found

    def flaw(self, parent: bytes | None, contracts: Iterable[str]) -> str | None:
        """Why this is not the block after `parent` with all the logs of `contracts`, if it is not."""
        header = self.header
        if parent not in (None, header.parent):
            return f"Block {header.number} does not follow from the block before it."
        if not self.transactions:
            if any(map(header.may_hold_logs_of, contracts)):
                return f"Block {header.number} may hold events, and its transactions are left out."
        elif trie_root(self.signed) != header.transactions_root:
            return f"Block {header.number}'s transactions are not those that its header commits to."
        elif trie_root(self.receipts) != header.receipts_root:
            return f"Block {header.number}'s events are not those that its header commits to."
        return None

    def to_bytes(self) -> bytes:
        data: bytes = rlp.encode([self.header_bytes, list(self.signed), list(self.receipts)])
        return data


def read_blocks(data: bytes) -> Iterator[Block]:
    """The inverse of joining `Block.to_bytes`."""
    for item in iter_items(data):
        header, signed, receipts = as_list(item, 3)[:3]
        yield Block(
            as_bytes(header), list(map(as_bytes, as_list(signed))), list(map(as_bytes, as_list(receipts)))
        )


def trie_root(items: Sequence[bytes]) -> bytes:
    trie = HexaryTrie({})
    for index, item in enumerate(items):
        trie[rlp.encode(index)] = item
    return trie.root_hash


@lru_cache(maxsize=16)
def _bloom_bits(address: str) -> int:
    digest = keccak(from_hex(address))
    return sum({1 << int.from_bytes(digest[i : i + 2]) % 2048 for i in (0, 2, 4)})
