"""Many small integers in one Paillier plaintext, so that adding plaintexts adds them slot by slot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tocsin_sealing.errors import OutOfRange, SealingError

MIN_SLOT_BITS = 2
MAX_SLOT_BITS = 16
MAX_COHORT = 8


@dataclass(frozen=True)
class Packing:
    """Slots of `slot_bits` bits, headroom included, that hold the sum of up to `max_cohort` values.

    A value v is stored as v + limit; the first value takes the lowest slot of the first plaintext.
    """

    slot_bits: int
    max_cohort: int

    def __post_init__(self) -> None:
        if not MIN_SLOT_BITS <= self.slot_bits <= MAX_SLOT_BITS:
            raise SealingError(f"A slot has {MIN_SLOT_BITS} to {MAX_SLOT_BITS} bits, not {self.slot_bits}.")
        if not 1 <= self.max_cohort <= MAX_COHORT:
            raise SealingError(f"A cohort has 1 to {MAX_COHORT} sites, not {self.max_cohort}.")
        if self.limit < 1:
            raise SealingError(
                f"A slot of {self.slot_bits} bits cannot hold the sum of {self.max_cohort} sites; "
                f"it takes at least {(2 * self.max_cohort).bit_length()} bits."
            )

    @property
    def limit(self) -> int:
        """The largest magnitude for which the sum of a full cohort still fits in a slot."""
        return ((1 << self.slot_bits) - 1) // (2 * self.max_cohort)

    def slots(self, key_bits: int) -> int:
        """Values in one plaintext. The top bit stays clear, so a plaintext is below any key of that size."""
        if key_bits <= self.slot_bits:
            raise SealingError(f"A key of {key_bits} bits has no room for a slot of {self.slot_bits} bits.")
        return (key_bits - 1) // self.slot_bits

    def plaintext_count(self, weights: int, key_bits: int) -> int:
        return -(-weights // self.slots(key_bits))

    def pack(self, values: ArrayLike, key_bits: int) -> list[int]:
        """Pack a vector of integers. A value beyond ±limit is not refused: it wraps round in its slot."""
        vector = np.asarray(values)
        if vector.ndim != 1 or vector.dtype.kind not in "iu":
            raise SealingError("Only a flat vector of integers can be packed.")
        slots = self.slots(key_bits)
        rows = self.plaintext_count(vector.size, key_bits)
        words = np.zeros(rows * slots, dtype="<u2")
        words[: vector.size] = vector.astype(np.uint16) + np.uint16(self.limit)
        bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(-1, 16)[:, : self.slot_bits]
        packed = np.packbits(bits.reshape(rows, slots * self.slot_bits), axis=1, bitorder="little")
        return [int.from_bytes(row.tobytes(), "little") for row in packed]

    def unpack(self, plaintexts: Sequence[int], count: int, sites: int, key_bits: int) -> NDArray[np.int64]:
        """The `count` sums held by plaintexts that add up the packed vectors of `sites` sites."""
        if not 1 <= sites <= self.max_cohort:
            raise SealingError(f"This packing holds the sum of 1 to {self.max_cohort} sites, not {sites}.")
        rows = self.plaintext_count(count, key_bits)
        if len(plaintexts) != rows:
            raise SealingError(f"{count} values take {rows} plaintexts, not {len(plaintexts)}.")
        used_bits = self.slots(key_bits) * self.slot_bits
        if any(plaintext < 0 or plaintext >> used_bits for plaintext in plaintexts):
            raise OutOfRange("The sum overflows its plaintext.")
        width = -(-used_bits // 8)
        data = b"".join(int(plaintext).to_bytes(width, "little") for plaintext in plaintexts)
        packed = np.frombuffer(data, dtype=np.uint8).reshape(rows, width)
        bits = np.unpackbits(packed, axis=1, count=used_bits, bitorder="little").reshape(-1, self.slot_bits)
        padded = np.zeros((len(bits), 16), dtype=np.uint8)
        padded[:, : self.slot_bits] = bits
        words = np.packbits(padded, bitorder="little").view("<u2").astype(np.int64)
        if words[count:].any():
            raise OutOfRange("The sum has values in slots that no weight uses.")
        offset = sites * self.limit
        if (words > 2 * offset).any():
            raise OutOfRange(
                f"The sum holds a value beyond ±{offset}, the most that its sites can add up to."
            )
        return words[:count] - offset
