"""Headers, signed transactions and receipts, in the bytes that the chain hashed. All of it is untrusted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

import rlp
from coincurve import PublicKey
from eth_hash.auto import keccak
from eth_utils.address import to_checksum_address
from rlp.codec import consume_length_prefix, length_prefix
from trie.hexary import HexaryTrie

from tocsin_ledger.abi import from_hex
from tocsin_ledger.errors import LedgerError

MAX_ITEMS = 2**14
"""In one list, such as a block's transactions."""

_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0
_NONCE_AND_TO = {0: (0, 3), 1: (1, 4), 2: (1, 5), 3: (1, 5), 4: (1, 5)}


class Damaged(LedgerError):
    """Bytes that no chain and no export would have written."""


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
class Log:
    address: str
    """In lower case."""
    topics: list[bytes]
    data: bytes


class Transaction:
    def __init__(self, signed: bytes, receipt: bytes, gas_before: int) -> None:
        self._signed = signed
        self._kind, self._items = _untyped(signed, 9)
        if self._kind not in _NONCE_AND_TO:
            raise Damaged(f"A transaction has the unknown type {self._kind}.")
        nonce, to = _NONCE_AND_TO[self._kind]
        self.nonce = _number(self._items[nonce], 8)
        self.to = "0x" + address.hex() if (address := _string(self._items[to])) else ""
        """In lower case, and empty for a creation."""
        self.data = _string(self._items[to + 2])
        status, gas, _, self._logs = _untyped(receipt, 4)[1][:4]
        self.succeeded = _number(status) == 1
        self.gas_after = _number(gas, 8)
        self.gas = self.gas_after - gas_before

    def logs(self) -> Iterator[Log]:
        # Any stranger's transaction can hold more logs than a list may, so these are not counted.
        for log in _items(_payload(self._logs, list)):
            address, topics, data = _list(log, 3)[:3]
            yield Log("0x" + _string(address).hex(), list(map(_string, _list(topics))), _string(data))

    @cached_property
    def hash(self) -> bytes:
        return keccak(self._signed)

    @cached_property
    def chain_id(self) -> int | None:
        """None for a signature that is valid on every chain."""
        if self._kind:
            return _number(self._items[0])
        v = _number(self._items[-3])
        return (v - 35) // 2 if v >= 35 else None

    @cached_property
    def sender(self) -> str:
        """The account that the signature recovers, or "" if it is no signature."""
        v, r, s = map(_number, self._items[-3:])
        body = b"".join(self._items[:-3])
        if not self._kind:
            if self.chain_id is not None:
                body += rlp.encode(self.chain_id) + 2 * rlp.encode(0)
            v -= 27 if self.chain_id is None else 35 + 2 * self.chain_id
        digest = keccak((bytes([self._kind]) if self._kind else b"") + length_prefix(len(body), 0xC0) + body)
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
        """The contract that it created, in lower case."""
        return created_by(self.sender, self.nonce) if not self.to and self.succeeded and self.sender else None


@dataclass(frozen=True)
class Block:
    """A block in which the federation did nothing comes without transactions and receipts."""

    header_bytes: bytes
    signed: Sequence[bytes] = ()
    receipts: Sequence[bytes] = ()

    @cached_property
    def header(self) -> Header:
        fields = _list(self.header_bytes, 15)
        return Header(
            hash=keccak(self.header_bytes),
            parent=_string(fields[0]),
            transactions_root=_string(fields[4]),
            receipts_root=_string(fields[5]),
            bloom=_number(fields[6], 256),
            number=_number(fields[8], 8),
            time=_number(fields[11], 8),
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
    for item in _items(data):
        header, signed, receipts = _list(item, 3)[:3]
        yield Block(_string(header), list(map(_string, _list(signed))), list(map(_string, _list(receipts))))


def trie_root(items: Sequence[bytes]) -> bytes:
    trie = HexaryTrie({})
    for index, item in enumerate(items):
        trie[rlp.encode(index)] = item
    return trie.root_hash


def created_by(account: str, nonce: int) -> str:
    return "0x" + keccak(rlp.encode([from_hex(account), nonce]))[12:].hex()


@lru_cache(maxsize=512)
def _account(public_key: bytes) -> str:
    return to_checksum_address(keccak(public_key[1:])[12:])


@lru_cache(maxsize=16)
def _bloom_bits(address: str) -> int:
    digest = keccak(from_hex(address))
    return sum({1 << int.from_bytes(digest[i : i + 2]) % 2048 for i in (0, 2, 4)})


# `rlp.decode` recurses and copies without limit, so these read one level at a time with its primitive.
def _span(data: bytes, start: int) -> tuple[type, int, int]:
    try:
        _, kind, length, begin = consume_length_prefix(data, start)
    except (rlp.DecodingError, IndexError):
        raise Damaged("A block's bytes are not RLP.") from None
    if begin + length > len(data):
        raise Damaged("A block's bytes are cut short.")
    return kind, begin, begin + length


def _items(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = _span(data, start)[2]
        yield data[start:end]
        start = end


def _payload(item: bytes, expected: type) -> bytes:
    kind, begin, end = _span(item, 0)
    if kind is not expected or end != len(item):
        raise Damaged("A block holds a field of the wrong kind.")
    return item[begin:]


def _list(item: bytes, at_least: int = 0) -> list[bytes]:
    items = list(islice(_items(_payload(item, list)), MAX_ITEMS + 1))
    if not at_least <= len(items) <= MAX_ITEMS:
        raise Damaged(f"A block holds a list that is too short, or longer than {MAX_ITEMS:,} items.")
    return items


def _string(item: bytes) -> bytes:
    return _payload(item, bytes)


def _number(item: bytes, width: int = 32) -> int:
    if len(digits := _string(item)) > width:
        raise Damaged("A block holds a number that is too large.")
    return int.from_bytes(digits)


def _untyped(data: bytes, at_least: int) -> tuple[int, list[bytes]]:
    kind = data[0] if data and data[0] < 0x80 else 0
    return kind, _list(data[1:] if kind else data, at_least)
