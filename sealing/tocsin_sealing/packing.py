"""Many small integers in one large one, so that adding the large ones adds the small ones slot by slot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tocsin_sealing.errors import OutOfRange, SealingError

MAX_LIMIT = (1 << 15) - 1
MAX_COHORT = 128
# Slots are gathered into words that an int64 holds, so that most of the arithmetic is NumPy's.
_WORD_BITS = 63


@dataclass(frozen=True)
class Packing:
    """Slots that just hold the sum of up to `max_cohort` values within ±`limit`.

    Slots are the digits of a plaintext in base `radix`. A value v is stored as v + limit; the first value takes
    the lowest slot of the first plaintext.
    """

    limit: int
    max_cohort: int

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= MAX_LIMIT:
            raise SealingError(f"The limit of a packed value is from 1 to {MAX_LIMIT}, not {self.limit}.")
        if not 1 <= self.max_cohort <= MAX_COHORT:
            raise SealingError(f"A cohort has 1 to {MAX_COHORT} sites, not {self.max_cohort}.")

    @property
    def radix(self) -> int:
        return 2 * self.limit * self.max_cohort + 1

    def slots(self, key_bits: int) -> int:
        """Values in one plaintext. The top bit stays clear, so a plaintext is below any key of that size."""
        if key_bits <= self.radix.bit_length():
            raise SealingError(f"A key of {key_bits} bits has no room for a slot.")
        return _digits_within(key_bits - 1, self.radix)

    def plaintext_count(self, weights: int, key_bits: int) -> int:
        return -(-weights // self.slots(key_bits))

    def pack(self, values: ArrayLike, key_bits: int) -> list[int]:
        """Pack a vector of integers. A value beyond ±limit is not refused, only cut to what a slot holds."""
        vector = np.asarray(values)
        if vector.ndim != 1 or vector.dtype.kind not in "iu":
            raise SealingError("Only a flat vector of integers can be packed.")
        rows, slots = self.plaintext_count(vector.size, key_bits), self.slots(key_bits)
        # As floats, values of any integer type are exact within a slot's range and cannot wrap beyond it.
        stored = np.clip(vector.astype(np.float64) + self.limit, 0, self.radix - 1).astype(np.int64)
        places, word_radix = self._word()
        digits = np.pad(stored, (0, rows * slots - vector.size)).reshape(rows, slots)
        digits = np.pad(digits, ((0, 0), (0, -slots % len(places))))
        words = digits.reshape(rows, digits.shape[1] // len(places), len(places)) @ places
        plaintexts = [0] * rows
        for column in reversed(words.T.tolist()):
            plaintexts = [high * word_radix + word for high, word in zip(plaintexts, column, strict=True)]
        return plaintexts

    def read(self, plaintexts: Sequence[int], count: int, sites: int, key_bits: int) -> NDArray[np.int64]:
        """The `count` sums held by numbers that add up the packed vectors of `sites` sites.

        Any numbers give an answer, as they do in the contract: what lies above the last slot is ignored.
        """
        return self._digits(plaintexts, count, sites, key_bits)[:count] - sites * self.limit

    def unpack(self, plaintexts: Sequence[int], count: int, sites: int, key_bits: int) -> NDArray[np.int64]:
        """As `read`, but raises OutOfRange for a sum that honest sites could not have made."""
        stored = self._digits(plaintexts, count, sites, key_bits)
        bound = self.radix ** self.slots(key_bits)
        if not all(0 <= plaintext < bound for plaintext in plaintexts):
            raise OutOfRange("The sum overflows its plaintext.")
        if stored[count:].any():
            raise OutOfRange("The sum has values in slots that no weight uses.")
        offset = sites * self.limit
        if (stored > 2 * offset).any():
            raise OutOfRange(
                f"The sum holds a value beyond ±{offset}, the most that its sites can add up to."
            )
        return stored[:count] - offset

    def _digits(self, plaintexts: Sequence[int], count: int, sites: int, key_bits: int) -> NDArray[np.int64]:
        if not 1 <= sites <= self.max_cohort:
            raise SealingError(f"This packing holds the sum of 1 to {self.max_cohort} sites, not {sites}.")
        rows, slots = self.plaintext_count(count, key_bits), self.slots(key_bits)
        if len(plaintexts) != rows:
            raise SealingError(f"{count} values take {rows} plaintexts, not {len(plaintexts)}.")
        places, word_radix = self._word()
        words, width = [], -(-slots // len(places))
        for rest in map(int, plaintexts):
            for _ in range(width):
                rest, word = divmod(rest, word_radix)
                words.append(word)
        digits = np.array(words, dtype=np.int64)[:, None] // places % self.radix
        return digits.reshape(rows, width * len(places))[:, :slots].ravel()

    def _word(self) -> tuple[NDArray[np.int64], int]:
        """What each slot of a word is worth, and what the next word is."""
        slots = _digits_within(_WORD_BITS, self.radix)
        return self.radix ** np.arange(slots, dtype=np.int64), self.radix**slots


@lru_cache
def _digits_within(bits: int, radix: int) -> int:
    """Counted in integers, because every member must get the same number and logarithms may round apart."""
    digits, power = 0, radix
    while power.bit_length() <= bits:
        digits, power = digits + 1, power * radix
    return digits
