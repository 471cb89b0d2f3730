"""The one public key of a version 1 federation, whose private key a dealer split."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import gmpy2

from tocsin_sealing.errors import Malformed, SealingError
from tocsin_sealing.powers import require_units
from tocsin_sealing.wire import HEADER_BYTES, Format, digest

KEY_SIZES = (2048, 3072)
MIN_KEYHOLDERS = 2
MAX_KEYHOLDERS = 7
SECURITY_BITS = 128

_KEY = Format("public key", b"TSPK")
_FINGERPRINT_BYTES = 32


@dataclass(frozen=True)
class ThresholdKey:
    """A Paillier modulus whose private key is split so that any majority of `keyholders` can open a sum."""

    n: int = field(repr=False)
    keyholders: int

    def __post_init__(self) -> None:
        if self.bits not in KEY_SIZES:
            raise SealingError(f"A key has {' or '.join(map(str, KEY_SIZES))} bits, not {self.bits}.")
        if not MIN_KEYHOLDERS <= self.keyholders <= MAX_KEYHOLDERS:
            raise SealingError(
                f"A key has {MIN_KEYHOLDERS} to {MAX_KEYHOLDERS} keyholders, not {self.keyholders}."
            )
        if self.n < 0 or gmpy2.gcd(self.n, gmpy2.primorial(1000)) != 1:
            raise Malformed("The public key is not a product of large primes.")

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
    def n_squared(self) -> int:
        return self.n**2

    @cached_property
    def fingerprint(self) -> bytes:
        return digest("key", self.to_bytes(), size=_FINGERPRINT_BYTES)

    def require_units(self, numbers: Iterable[int], modulus: int, name: str) -> None:
        require_units(self.n, numbers, modulus, name)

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
