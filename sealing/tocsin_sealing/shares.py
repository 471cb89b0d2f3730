"""A keyholder's side: multiply a cohort's updates and give a decryption share of the product."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

from gmpy2 import mpz

from tocsin_sealing.errors import SealingError
from tocsin_sealing.keys import KeyShare, ThresholdKey
from tocsin_sealing.openssl import secret_power
from tocsin_sealing.updates import CheckedUpdate, SealedUpdate
from tocsin_sealing.wire import Format

_SHARE = Format("decryption share", b"TSDS")


@dataclass(frozen=True)
class Product:
    """The sealed sum of some updates. Only `multiply` makes one."""

    key: ThresholdKey
    ciphertexts: tuple[int, ...] = field(repr=False)
    whole_cohort: bool
    """The factors were checked updates of one round, exactly one from each site on their roster."""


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
    """Unchecked updates will do for combining shares and verifying an opening, but not for `give_share`."""
    factors = [update.sealed if isinstance(update, CheckedUpdate) else update for update in updates]
    for factor in factors:
        key.require_same(factor.key, "An update")
    if len({len(factor.ciphertexts) for factor in factors}) != 1:
        raise SealingError("A product takes one or more updates, all of the same length.")
    n_squared = mpz(key.n_squared)
    columns = zip(*(map(mpz, factor.ciphertexts) for factor in factors), strict=True)
    ciphertexts = tuple(int(reduce(lambda a, b: a * b % n_squared, column)) for column in columns)
    return Product(key, ciphertexts, _is_whole_cohort(updates))


def _is_whole_cohort(updates: Sequence[CheckedUpdate | SealedUpdate]) -> bool:
    contexts = [update.context for update in updates if isinstance(update, CheckedUpdate)]
    if len(contexts) != len(updates):
        return False
    first = contexts[0]
    roster = [
        replace(first, sender=site) for site in range(first.roster.bit_length()) if first.roster >> site & 1
    ]
    return sorted(contexts, key=lambda context: context.sender) == roster


def give_share(key: ThresholdKey, share: KeyShare, product: Product) -> DecryptionShare:
    """The caller vouches that the roster is the contract's, and that it opens no other product for it."""
    key.require_same(share.key, "The key share")
    key.require_same(product.key, "The product")
    if not product.whole_cohort:
        raise SealingError(
            "A keyholder opens only the product of one checked update from each site of a cohort."
        )
    n = mpz(key.n)
    return DecryptionShare(key, tuple(int(secret_power(c % n, share.secret, n)) for c in product.ciphertexts))
