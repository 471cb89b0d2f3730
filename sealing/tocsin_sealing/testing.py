"""For tests only: small, reproducible keys that protect nothing."""

import random
from typing import ClassVar

from phe import PaillierPrivateKey

from tocsin_sealing.dealing import choose_primes, split_key
from tocsin_sealing.keys import KEY_SIZES, KeyShare, ThresholdKey


class InsecureKey(ThresholdKey):
    """Takes sizes that `ThresholdKey` refuses. No bytes from outside are ever parsed into this class."""

    sizes: ClassVar[tuple[int, ...]] = (512, 1024, *KEY_SIZES)


def deal_insecure_key(
    bits: int = 512, keyholders: int = 3, seed: int = 0
) -> tuple[ThresholdKey, list[KeyShare], PaillierPrivateKey]:
    """A key that anyone who knows the seed can rebuild, its shares, and the whole private key."""
    InsecureKey.check_settings(bits, keyholders)
    below = random.Random(seed).randrange
    p, q = choose_primes(bits, below)
    key = (ThresholdKey if bits in KEY_SIZES else InsecureKey)(p * q, keyholders)
    return key, split_key(key, p, q, below), PaillierPrivateKey(key.paillier, p, q)
