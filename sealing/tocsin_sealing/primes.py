"""Safe primes, which neither phe nor the RSA keys of cryptography provide."""

import math
from collections.abc import Callable

import gmpy2
import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

# Draws a uniform integer below its argument.
Randomness = Callable[[int], int]


def safe_prime(bits: int, below: Randomness) -> int:
    """A prime p with (p - 1) / 2 prime too. Its top two bits are set, so two of them make a full-size n."""
    # Both grow with the cost of a primality test; a window holds a few safe primes on average.
    sieve = _primes_from_five(bits**3 // 256)
    window = bits**2 // 8
    while True:
        start = (3 << (bits - 2)) + below((1 << (bits - 2)) - 12 * (window + 1))
        # Every safe prime above 7 is 11 modulo 12.
        start += 11 - start % 12
        for step in _survivors(mpz(start), window, sieve):
            p = mpz(start + 12 * step)
            if gmpy2.is_strong_prp(p, 2) and gmpy2.is_prime(p // 2, 40) and gmpy2.is_prime(p, 40):
                return int(p)


def _primes_from_five(bound: int) -> NDArray[np.int64]:
    prime = np.ones(bound, dtype=np.bool_)
    for factor in range(2, math.isqrt(bound) + 1):
        if prime[factor]:
            prime[factor * factor :: factor] = False
    return np.flatnonzero(prime[5:]).astype(np.int64) + 5


def _survivors(start: mpz, window: int, sieve: NDArray[np.int64]) -> list[int]:
    """The steps k for which no prime of the sieve divides p = start + 12k or (p - 1) / 2."""
    residues = np.array([int(start % prime) for prime in sieve.tolist()], dtype=np.int64)
    # Each unit modulo 12 is its own inverse, which gives the inverse of 12 modulo each prime directly.
    twelfth = (1 + sieve * (-sieve % 12)) // 12
    alive = np.ones(window, dtype=np.bool_)
    for forbidden in (0, 1):
        first = (forbidden - residues) * twelfth % sieve
        hits = first < window
        for step, prime in zip(first[hits].tolist(), sieve[hits].tolist(), strict=True):
            alive[step::prime] = False
    return [int(step) for step in np.flatnonzero(alive)]
