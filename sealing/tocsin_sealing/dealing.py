"""The key ceremony: make a key in memory and split it among the keyholders."""

import math
import secrets

from tocsin_sealing.keys import SECURITY_BITS, KeyShare, ThresholdKey
from tocsin_sealing.primes import Randomness, safe_prime


def deal_key(bits: int, keyholders: int) -> tuple[ThresholdKey, list[KeyShare]]:
    """A fresh key and its shares, in keyholder order. Nothing keeps the whole private key."""
    ThresholdKey.check_settings(bits, keyholders)
    p, q = choose_primes(bits, secrets.randbelow)
    key = ThresholdKey(p * q, keyholders)
    return key, split_key(key, p, q, secrets.randbelow)


def choose_primes(bits: int, below: Randomness) -> tuple[int, int]:
    """Safe primes leave no element of small odd order to slip through a batch check or shorten a mask."""
    p = q = safe_prime(bits // 2, below)
    # Close primes would fall to Fermat's method.
    while abs(p - q).bit_length() <= bits // 2 - 100:
        q = safe_prime(bits // 2, below)
    return p, q


def split_key(key: ThresholdKey, p: int, q: int, below: Randomness) -> list[KeyShare]:
    """Shamir shares of Δ·d over the integers, where d takes n-th roots modulo n."""
    d = pow(key.n, -1, math.lcm(p - 1, q - 1))
    bound = key.delta**2 * key.n << SECURITY_BITS
    polynomial = [key.delta * d, *(below(bound) for _ in range(key.threshold - 1))]
    return [
        KeyShare(key, holder, sum(term * (holder + 1) ** power for power, term in enumerate(polynomial)))
        for holder in range(key.keyholders)
    ]
