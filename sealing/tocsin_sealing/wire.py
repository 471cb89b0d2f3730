"""Byte formats: a tag, a version, then big-endian integers of fixed width. Each value has one encoding."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tocsin_sealing.errors import Malformed

VERSION = 1
HEADER_BYTES = 5


@dataclass(frozen=True)
class Format:
    name: str
    tag: bytes

    @staticmethod
    def size(widths: Sequence[int]) -> int:
        return HEADER_BYTES + sum(widths)

    def encode(self, numbers: Iterable[int], widths: Sequence[int]) -> bytes:
        fields = (int(number).to_bytes(width) for number, width in zip(numbers, widths, strict=True))
        return self.tag + bytes([VERSION]) + b"".join(fields)

    def decode(self, data: bytes, widths: Sequence[int]) -> list[int]:
        if len(data) < HEADER_BYTES or not data.startswith(self.tag):
            raise Malformed(f"These bytes are not a Tocsin {self.name}.")
        if (version := data[HEADER_BYTES - 1]) != VERSION:
            raise Malformed(f"The {self.name} has format version {version}; this release reads {VERSION}.")
        if len(data) != (size := self.size(widths)):
            raise Malformed(f"The {self.name} has {len(data)} bytes instead of {size}.")
        bounds = pairwise(accumulate(widths, initial=HEADER_BYTES))
        return [int.from_bytes(data[start:end]) for start, end in bounds]


def digest(purpose: str, *parts: bytes, size: int = 32) -> bytes:
    """SHAKE-256 of length-prefixed parts, so that no two purposes or lists of parts share an input."""
    shake = hashlib.shake_256()
    for part in (f"tocsin/{VERSION}/{purpose}".encode(), *parts):
        shake.update(len(part).to_bytes(8))
        shake.update(part)
    return shake.digest(size)
