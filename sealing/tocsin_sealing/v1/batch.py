"""Check many claims of the form "this ciphertext encrypts that plaintext" for one long exponentiation."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from gmpy2 import mpz, powmod

from tocsin_sealing.powers import nth_power, product_of_powers
from tocsin_sealing.v1.keys import SECURITY_BITS, ThresholdKey


class Claim(NamedTuple):
    """ciphertext^scale = ±(1 + n)^(scale · plaintext) · rootⁿ mod n². Ciphertext and root are units."""

    ciphertext: int
    plaintext: int
    root: int


def all_hold(key: ThresholdKey, claims: Sequence[Claim], scale: int = 1) -> bool:
    """A false claim gets through with chance 2**-128.

    Both sides are squared. Otherwise a wrong sign would pass whenever its coefficient was even, and honest
    parties would disagree. Safe primes leave no other element of small order.
    """
    n, n_squared = mpz(key.n), mpz(key.n_squared)
    coefficients = fresh_coefficients(len(claims))
    ciphertext = product_of_powers([claim.ciphertext for claim in claims], coefficients, n_squared)
    plaintext = sum(claim.plaintext * e for claim, e in zip(claims, coefficients, strict=True))
    root = product_of_powers([claim.root for claim in claims], coefficients, n)
    claimed = (1 + 2 * scale * plaintext * n) * nth_power(root * root, n) % n_squared
    return bool(powmod(ciphertext, 2 * scale, n_squared) == claimed)


def fresh_coefficients(count: int) -> list[int]:
    """Drawn after the claims are fixed and used once, so they need not stay secret afterwards."""
    return [secrets.randbits(SECURITY_BITS) for _ in range(count)]
