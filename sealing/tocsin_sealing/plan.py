"""How one cohort's updates are shared among the keyholders in one round. Everyone derives the same plan.

A site's vector is the value at 0 of a polynomial of degree t - 1, and keyholder j's share is its value at j + 1.
The shares of t - 1 keyholders grow from short seeds. With the vector they fix the polynomial, so these t values
are the ones that a site commits to, and only the other shares are sent in full.
"""

import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul

from tocsin_sealing.commitments import ORDER, Point, weighted_sum
from tocsin_sealing.errors import SealingError
from tocsin_sealing.keys import MAX_KEYHOLDERS, MIN_KEYHOLDERS, PublicKey
from tocsin_sealing.packing import MAX_COHORT
from tocsin_sealing.wire import digest

SLOT_BITS = 292
"""For one scalar of a share: its 254 bits, room for a cohort's total, and at least 31 bits of padding."""
SEED_BITS = 256
_DRAWN_BYTES = 48


@dataclass(frozen=True)
class CohortPlan:
    """An update's proofs hold under its plan and nowhere else."""

    chain_id: int
    contract: bytes
    """The 20-byte address."""
    round: int
    parent: bytes
    """The 32-byte hash of the model that the sites trained from."""
    roster: int
    """The cohort, as a bitmap of site numbers."""
    keys: tuple[PublicKey | None, ...]
    """By keyholder, counted from 0. One with no proven key gets no share."""
    count: int
    """The scalars of a packed update. Shares, totals and sums have one more, which blinds the commitments."""

    def __post_init__(self) -> None:
        if len(self.contract) != 20 or len(self.parent) != 32:
            raise SealingError("A plan takes a 20-byte address and a 32-byte model hash.")
        if not all(0 <= number < 1 << 256 for number in (self.chain_id, self.round, self.roster, self.count)):
            raise SealingError("A plan's chain id, round, roster and count must each fit in 256 bits.")
        if not 1 <= self.roster.bit_count() <= MAX_COHORT:
            raise SealingError(f"A cohort has 1 to {MAX_COHORT} sites, not {self.roster.bit_count()}.")
        if not MIN_KEYHOLDERS <= len(self.keys) <= MAX_KEYHOLDERS:
            raise SealingError(
                f"There are {MIN_KEYHOLDERS} to {MAX_KEYHOLDERS} keyholders, not {len(self.keys)}."
            )

    @property
    def threshold(self) -> int:
        return len(self.keys) // 2 + 1

    @property
    def length(self) -> int:
        return self.count + 1

    @cached_property
    def sites(self) -> list[int]:
        return [site for site in range(self.roster.bit_length()) if self.roster >> site & 1]

    @cached_property
    def holders(self) -> list[int]:
        """The keyholders that get a share."""
        return [holder for holder, key in enumerate(self.keys) if key]

    @cached_property
    def seeded(self) -> list[int]:
        """A seed is less work to decrypt, so the keyholders that get one change with the round and the cohort."""

        def place(holder: int) -> tuple[bool, bytes]:
            parts = self.round.to_bytes(32), self.roster.to_bytes(32), bytes([holder])
            return self.keys[holder] is None, digest("seeded", *parts)

        return sorted(sorted(range(len(self.keys)), key=place)[: self.threshold - 1])

    @cached_property
    def fingerprint(self) -> bytes:
        numbers = (number.to_bytes(32) for number in (self.chain_id, self.round, self.roster, self.count))
        moduli = (key.modulus if key else b"" for key in self.keys)
        return digest("plan", self.contract, self.parent, *numbers, *moduli)

    def key(self, holder: int) -> PublicKey:
        if holder not in self.holders:
            raise SealingError(f"Keyholder {holder} has no key in this round.")
        key = self.keys[holder]
        assert key is not None
        return key

    def ciphertext_count(self, holder: int) -> int:
        return 1 if holder in self.seeded else plaintexts_for(self.count, self.key(holder))

    def share_from(self, committed: Sequence[Sequence[int]], holder: int) -> list[int]:
        """`committed` is a site's vector and then its seeded shares."""
        return interpolate([0, *(seeded + 1 for seeded in self.seeded)], committed, holder + 1)

    def commitment_from(self, commitments: Sequence[Point], holder: int) -> Point:
        """What `holder`'s share must open, given the commitments of a site or the sums of a cohort's."""
        return weighted_sum(commitments, lagrange([0, *(seeded + 1 for seeded in self.seeded)], holder + 1))

    def expand(self, seed: int) -> list[int]:
        """Any plaintext will do as a seed."""
        data = digest(
            "share",
            seed.to_bytes(max(SEED_BITS, seed.bit_length() + 7) // 8),
            size=_DRAWN_BYTES * self.length,
        )
        return [int.from_bytes(data[i : i + _DRAWN_BYTES]) % ORDER for i in range(0, len(data), _DRAWN_BYTES)]

    def pad(self, share: Sequence[int], holder: int) -> list[int]:
        """A share as plaintexts, with a random multiple of the curve's order added to each scalar.

        A site could size its own share so that a slot of the total overflows only if its partners' shares are
        large, and learn from a complaint whether they are. With the padding, that depends on the padding alone.
        """
        slots, multiples = _slots(self.key(holder)), self._slot_bound // ORDER
        padded = [scalar + ORDER * secrets.randbelow(multiples) for scalar in share]
        return [
            sum(value << SLOT_BITS * i for i, value in enumerate(padded[start : start + slots]))
            for start in range(0, len(padded), slots)
        ]

    def read(self, plaintexts: Sequence[int], holder: int) -> list[int]:
        """The scalars in any plaintexts, whether of one share or of a total of padded shares."""
        if holder in self.seeded:
            return self.expand(plaintexts[0])
        return [value % ORDER for value in self._values(plaintexts, holder)[: self.length]]

    def is_oversized(self, plaintexts: Sequence[int], holder: int) -> bool:
        """Shares that are not add up with no carry from slot to slot, and none past the modulus."""
        if holder in self.seeded:
            return False
        overflows = max(plaintexts) >> SLOT_BITS * _slots(self.key(holder))
        return bool(overflows) or max(self._values(plaintexts, holder)) >= self._slot_bound

    @property
    def _slot_bound(self) -> int:
        return (1 << SLOT_BITS) // self.roster.bit_count()

    def _values(self, plaintexts: Sequence[int], holder: int) -> list[int]:
        shifts = range(0, SLOT_BITS * _slots(self.key(holder)), SLOT_BITS)
        return [(plaintext >> shift) % (1 << SLOT_BITS) for plaintext in plaintexts for shift in shifts]


def plaintexts_for(count: int, key: PublicKey) -> int:
    """For a share that is sent in full, of an update of `count` scalars."""
    return -(-(count + 1) // _slots(key))


def _slots(key: PublicKey) -> int:
    return (key.bits - 1) // SLOT_BITS


def lagrange(points: Sequence[int], at: int) -> list[int]:
    return [math.prod((at - y) * pow(x - y, -1, ORDER) for y in points if y != x) % ORDER for x in points]


def interpolate(points: Sequence[int], vectors: Sequence[Sequence[int]], at: int) -> list[int]:
    weights = lagrange(points, at)
    return [sum(map(mul, weights, column)) % ORDER for column in zip(*vectors, strict=True)]
