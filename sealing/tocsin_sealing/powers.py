"""Exponentiation whose running time depends on its inputs: for public numbers only."""

import heapq
from collections.abc import Iterable, Sequence

from gmpy2 import gcd, mpz, powmod

from tocsin_sealing.errors import Malformed
from tocsin_sealing.openssl import public_power


def product_of_powers(bases: Sequence[int], exponents: Sequence[int], modulus: int) -> mpz:
    """∏ baseᵉ for non-negative exponents, by the method of Bos and Coster.

    With the two largest exponents a ≥ b, xᵃ·yᵇ = x^(a - b)·(xy)ᵇ. Among many random exponents a - b is
    several bits shorter than a, for the price of one multiplication.
    """
    m = mpz(modulus)
    values = [mpz(base) for base in bases]
    heap = [(-exponent, i) for i, exponent in zip(range(len(values)), exponents, strict=True) if exponent]
    if not heap:
        return mpz(1)
    heapq.heapify(heap)
    largest, i = heapq.heappop(heap)
    while heap:
        second, j = heap[0]
        times, rest = divmod(largest, second)
        values[j] = values[j] * (values[i] if times == 1 else powmod(values[i], times, m)) % m
        largest, i = heapq.heapreplace(heap, (rest, i)) if rest else heapq.heappop(heap)
    return powmod(values[i], -largest, m)


def require_units(n: int, numbers: Iterable[int], modulus: int, name: str) -> None:
    """Zero, or a multiple of a factor of n, would satisfy a proof whatever the plaintext."""
    product = mpz(1)
    for number in numbers:
        product = product * number % n if 0 < number < modulus else 0
    if gcd(product, n) != 1:
        raise Malformed(f"{name} is out of range or not coprime to the key.")


def nth_power(base: int, n: int) -> mpz:
    """baseⁿ mod n², which depends only on base mod n."""
    return public_power(base % n, n, n * n)
