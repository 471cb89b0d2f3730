"""The product of a cohort's updates, and a keyholder's decryption share of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

from gmpy2 import mpz

from tocsin_sealing.errors import SealingError
from tocsin_sealing.v1.keys import ThresholdKey
from tocsin_sealing.v1.updates import CheckedUpdate, SealedUpdate
from tocsin_sealing.wire import Format

_SHARE = Format("decryption share", b"TSDS")


@dataclass(frozen=True)
class Product:
    """The sealed sum of some updates. Only `multiply` makes one."""

    key: ThresholdKey
    ciphertexts: tuple[int, ...] = field(repr=False)


@dataclass(frozen=True)
class DecryptionShare:
    """One keyholder's part in opening a product. Who gave it is for the signed envelope to say."""

    key: ThresholdKey
    values: tuple[int, ...] = field(repr=False)

    def __post_init__(self) -> None:
        self.key.require_units(self.values, self.key.n, "A value of the decryption share")

    @staticmethod
    def size(key: ThresholdKey, count: int) -> int:
        return _SHARE.size([key.width] * count)

    def to_bytes(self) -> bytes:
        return _SHARE.encode(self.values, [self.key.width] * len(self.values))

    @classmethod
    def from_bytes(cls, key: ThresholdKey, count: int, data: bytes) -> Self:
        return cls(key, tuple(_SHARE.decode(data, [key.width] * count)))


def multiply(key: ThresholdKey, updates: Sequence[CheckedUpdate | SealedUpdate]) -> Product:
    factors = [update.sealed if isinstance(update, CheckedUpdate) else update for update in updates]
    for factor in factors:
        key.require_same(factor.key, "An update")
    if len({len(factor.ciphertexts) for factor in factors}) != 1:
        raise SealingError("A product takes one or more updates, all of the same length.")
    n_squared = mpz(key.n_squared)
    columns = zip(*(map(mpz, factor.ciphertexts) for factor in factors), strict=True)
    ciphertexts = tuple(int(reduce(lambda a, b: a * b % n_squared, column)) for column in columns)
    return Product(key, ciphertexts)
