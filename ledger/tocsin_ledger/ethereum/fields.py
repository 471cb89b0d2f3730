"""Reads untrusted RLP one level at a time, since `rlp.decode` recurses and copies without limit."""

from collections.abc import Iterator
from itertools import islice

import rlp
from rlp.codec import consume_length_prefix

from tocsin_ledger.errors import LedgerError

MAX_ITEMS = 2**14
"""In one list, such as a block's transactions."""


class Damaged(LedgerError):
    """Bytes that no chain and no export would have written."""


def _span(data: bytes, start: int) -> tuple[type, int, int]:
    try:
        _, kind, length, begin = consume_length_prefix(data, start)
    except (rlp.DecodingError, IndexError):
        raise Damaged("A block's bytes are not RLP.") from None
    if begin + length > len(data):
        raise Damaged("A block's bytes are cut short.")
    return kind, begin, begin + length


def iter_items(data: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        end = _span(data, start)[2]
        yield data[start:end]
        start = end


def payload_of(item: bytes, expected: type) -> bytes:
    kind, begin, end = _span(item, 0)
    if kind is not expected or end != len(item):
        raise Damaged("A block holds a field of the wrong kind.")
    return item[begin:]


def as_list(item: bytes, at_least: int = 0) -> list[bytes]:
    items = list(islice(iter_items(payload_of(item, list)), MAX_ITEMS + 1))
    if not at_least <= len(items) <= MAX_ITEMS:
        raise Damaged(f"A block holds a list that is too short, or longer than {MAX_ITEMS:,} items.")
    return items


def as_bytes(item: bytes) -> bytes:
    return payload_of(item, bytes)


def as_number(item: bytes, width: int = 32) -> int:
    if len(digits := as_bytes(item)) > width:
        raise Damaged("A block holds a number that is too large.")
    return int.from_bytes(digits)


def untyped(data: bytes, at_least: int) -> tuple[int, list[bytes]]:
    kind = data[0] if data and data[0] < 0x80 else 0
    return kind, as_list(data[1:] if kind else data, at_least)
