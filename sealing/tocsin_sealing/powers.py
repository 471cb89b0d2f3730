"""Exponentiation whose running time depends on its inputs: for public numbers only."""

import heapq
import re
from collections.abc import Sequence

from gmpy2 import mpz, powmod

# Cuts an exponent's binary digits into runs of zeros and odd windows of at most six bits.
_WINDOWS = re.compile("(0*)(1(?:[01]{0,4}1)?)")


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


def nth_power(base: int, modulus: int) -> mpz:
    """baseⁿ mod n² for an odd n, the costliest step of opening a sum.

    Numbers are kept as low + high·n. The product of two high parts vanishes, and two divisions by n are
    cheaper than one by n², which together beats GMP's general routine.
    """
    n = mpz(modulus)
    power = mpz(base) % n
    square, n_squared = power * power, n * n
    odd_powers = []
    for _ in range(32):
        odd_powers.append(divmod(power, n))
        power = power * square % n_squared
    high, low = mpz(0), mpz(1)
    for zeros, window in _WINDOWS.findall(n.digits(2)):
        for _ in range(len(zeros) + len(window)):
            carry, rest = divmod(low * low, n)
            high, low = ((low * high << 1) + carry) % n, rest
        other_high, other_low = odd_powers[int(window, 2) >> 1]
        carry, rest = divmod(low * other_low, n)
        high, low = (low * other_high + high * other_low + carry) % n, rest
    return low + high * n
