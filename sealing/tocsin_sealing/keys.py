"""The federation's public key, and one keyholder's share of the private key."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

import gmpy2
from gmpy2 import mpz
from phe import PaillierPublicKey

from tocsin_sealing.errors import Malformed, SealingError
from tocsin_sealing.wire import HEADER_BYTES, Format, digest

KEY_SIZES = (2048, 3072)
MIN_KEYHOLDERS = 2
MAX_KEYHOLDERS = 7
SECURITY_BITS = 128

_KEY = Format("public key", b"TSPK")
_SHARE = Format("key share", b"TSKS")
_FINGERPRINT_BYTES = 32
# A share is below 2**SECURITY_BITS · Δ² · n · (1 + 7 + 7² + 7³), with Δ at most 7!: 162 bits more than n.
_SHARE_MARGIN_BYTES = 21


@dataclass(frozen=True)
class ThresholdKey:
    """A Paillier modulus whose private key is split so that any majority of `keyholders` can open a sum."""

    n: int = field(repr=False)
    keyholders: int

    sizes: ClassVar[tuple[int, ...]] = KEY_SIZES

    def __post_init__(self) -> None:
        self.check_settings(self.bits, self.keyholders)
        if self.n < 0 or gmpy2.gcd(self.n, gmpy2.primorial(1000)) != 1:
            raise Malformed("The public key is not a product of large primes.")

    @classmethod
    def check_settings(cls, bits: int, keyholders: int) -> None:
        if bits not in cls.sizes:
            raise SealingError(f"A key has {' or '.join(map(str, cls.sizes))} bits, not {bits}.")
        if not MIN_KEYHOLDERS <= keyholders <= MAX_KEYHOLDERS:
            raise SealingError(
                f"A key has {MIN_KEYHOLDERS} to {MAX_KEYHOLDERS} keyholders, not {keyholders}."
            )

    @property
    def bits(self) -> int:
        return self.n.bit_length()

    @property
    def width(self) -> int:
        """Bytes of a number modulo n."""
        return self.bits // 8

    @property
    def threshold(self) -> int:
        return self.keyholders // 2 + 1

    @property
    def delta(self) -> int:
        """Δ, which clears the denominator of every Lagrange coefficient."""
        return math.factorial(self.keyholders)

    @cached_property
    def paillier(self) -> PaillierPublicKey:
        return PaillierPublicKey(int(self.n))

    @cached_property
    def n_squared(self) -> int:
        return int(self.paillier.nsquare)

    @cached_property
    def fingerprint(self) -> bytes:
        return digest("key", self.to_bytes(), size=_FINGERPRINT_BYTES)

    def require_units(self, numbers: Iterable[int], modulus: int, name: str) -> None:
        """Zero, or a multiple of a factor of n, would satisfy a proof whatever the plaintext."""
        n, product = mpz(self.n), mpz(1)
        for number in numbers:
            product = product * number % n if 0 < number < modulus else 0
        if gmpy2.gcd(product, n) != 1:
            raise Malformed(f"{name} is out of range or not coprime to the key.")

    def require_same(self, other: "ThresholdKey", name: str) -> None:
        if other != self:
            raise SealingError(f"{name} belongs to another key.")

    def to_bytes(self) -> bytes:
        return _KEY.encode([self.keyholders, self.n], [1, self.width])

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        width = max(len(data) - HEADER_BYTES - 1, 0)
        keyholders, n = _KEY.decode(data, [1, width])
        if n.bit_length() != 8 * width:
            raise Malformed("The public key's modulus does not fill its field.")
        return cls(n, keyholders)


@dataclass(frozen=True)
class KeyShare:
    """The secret of keyholder number `holder`, counted from 0: the dealer's polynomial at holder + 1."""

    key: ThresholdKey
    holder: int
    secret: int = field(repr=False)

    def __post_init__(self) -> None:
        if not 0 <= self.holder < self.key.keyholders:
            raise Malformed(f"A key of {self.key.keyholders} keyholders has no keyholder {self.holder}.")
        if not 0 < self.secret < 256 ** self._widths(self.key)[-1]:
            raise Malformed("The key share is out of range.")

    @staticmethod
    def _widths(key: ThresholdKey) -> list[int]:
        return [_FINGERPRINT_BYTES, 1, key.width + _SHARE_MARGIN_BYTES]

    def to_bytes(self) -> bytes:
        """The share in the clear: as secret as the share itself."""
        numbers = [int.from_bytes(self.key.fingerprint), self.holder, self.secret]
        return _SHARE.encode(numbers, self._widths(self.key))

    @classmethod
    def from_bytes(cls, key: ThresholdKey, data: bytes) -> Self:
        fingerprint, holder, secret = _SHARE.decode(data, cls._widths(key))
        if fingerprint != int.from_bytes(key.fingerprint):
            raise Malformed("The key share belongs to another key.")
        return cls(key, holder, secret)
