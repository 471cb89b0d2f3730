"""Encryptions of zero from a fixed base (Damgård, Jurik and Nielsen), with Lim and Lee's comb."""

import secrets
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from gmpy2 import invert, mpz, powmod

from tocsin_sealing.keys import MAX_KEYHOLDERS, PublicKey
from tocsin_sealing.powers import nth_power

# 8 tables of 2**10 entries. One more tooth would double the memory and set-up time to save under a tenth.
_TEETH = 10
_TABLES = 8


@dataclass(frozen=True, repr=False)
class Mask:
    """`value` is (key.root**exponent)**n modulo n². Either field gives away whatever it hides."""

    exponent: int
    value: mpz


class FixedBase:
    """Public tables for one key.

    An entry e is stored as (r, t) with e = r·(1 + n)**t and r < n. Multiplying by r costs about half as
    much as multiplying by e, and the values of t only have to be added up.
    """

    def __init__(self, key: PublicKey) -> None:
        self._n = n = mpz(key.n)
        self._n_squared = n * n
        self._steps = -(-key.bits // (2 * _TEETH * _TABLES))
        self.exponent_bits = self._steps * _TEETH * _TABLES
        base = nth_power(key.root, n)
        teeth = [base]
        while len(teeth) < _TEETH * _TABLES:
            teeth.append(powmod(teeth[-1], 1 << self._steps, self._n_squared))
        self._tables = [self._table(base, teeth[i : i + _TEETH]) for i in range(0, len(teeth), _TEETH)]
        # Every entry carries one extra factor of the base, which adds this much to every exponent.
        self._offset = _TABLES * ((1 << self._steps) - 1)

    def _table(self, base: mpz, teeth: list[mpz]) -> list[tuple[mpz, mpz]]:
        n, n_squared = self._n, self._n_squared
        # Starting from the base and not from 1 keeps a zero digit as slow as any other.
        entries, inverses = [base], [invert(base, n)]
        for tooth in teeth:
            inverse = invert(tooth, n)
            entries += [entry * tooth % n_squared for entry in entries]
            inverses += [other * inverse % n for other in inverses]
        halves = (divmod(entry, n) for entry in entries)
        return [(low, high * inverse % n) for (high, low), inverse in zip(halves, inverses, strict=True)]

    def draw(self) -> Mask:
        """A fresh mask, whose secret exponent is at least half as long as n."""
        n, n_squared = self._n, self._n_squared
        secret = secrets.token_bytes(self.exponent_bits // 8)
        bits = np.unpackbits(np.frombuffer(secret, dtype=np.uint8), bitorder="little")
        digits = (1 << np.arange(_TEETH)) @ bits.reshape(_TABLES, _TEETH, self._steps)
        value, shift = mpz(1), mpz(0)
        for column in reversed(digits.T.tolist()):
            value, shift = value * value % n_squared, shift << 1
            for table, digit in zip(self._tables, column, strict=True):
                residue, term = table[digit]
                value = value * residue % n_squared
                shift += term
        return Mask(int.from_bytes(secret, "little") + self._offset, value * (1 + shift % n * n) % n_squared)


@lru_cache(maxsize=MAX_KEYHOLDERS)
def fixed_base(key: PublicKey) -> FixedBase:
    """Sites that share a process share the tables."""
    return FixedBase(key)
