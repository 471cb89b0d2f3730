"""Anyone's side: combine decryption shares into an opening, and verify one without any secret."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

from gmpy2 import invert, mpz, powmod

from tocsin_sealing.errors import CannotOpen, InvalidProof, Malformed, SealingError
from tocsin_sealing.openssl import public_power
from tocsin_sealing.powers import nth_power, product_of_powers
from tocsin_sealing.v1.batch import Claim, all_hold, fresh_coefficients
from tocsin_sealing.v1.keys import ThresholdKey
from tocsin_sealing.v1.shares import DecryptionShare, Product
from tocsin_sealing.wire import Format

_OPENING = Format("opening", b"TSOP")


@dataclass(frozen=True)
class Opening:
    """A product's plaintexts m, each with the witness w for which c^(2Δ²) = (1 + n)^(2Δ²m) · w^(2n) mod n².

    The plaintexts are unique but a witness's sign is not, so parties compare plaintexts, never these bytes.
    """

    key: ThresholdKey
    plaintexts: tuple[int, ...] = field(repr=False)
    witnesses: tuple[int, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.plaintexts) != len(self.witnesses):
            raise Malformed("An opening has one witness for each plaintext.")
        if not all(0 <= plaintext < self.key.n for plaintext in self.plaintexts):
            raise Malformed("A plaintext of the opening is out of range.")
        self.key.require_units(self.witnesses, self.key.n, "A witness of the opening")

    @staticmethod
    def size(key: ThresholdKey, count: int) -> int:
        return _OPENING.size([key.width] * 2 * count)

    def to_bytes(self) -> bytes:
        numbers = [*self.plaintexts, *self.witnesses]
        return _OPENING.encode(numbers, [self.key.width] * len(numbers))

    @classmethod
    def from_bytes(cls, key: ThresholdKey, count: int, data: bytes) -> Self:
        numbers = _OPENING.decode(data, [key.width] * 2 * count)
        return cls(key, tuple(numbers[:count]), tuple(numbers[count:]))


def combine(
    key: ThresholdKey, product: Product, shares: Mapping[int, DecryptionShare]
) -> tuple[Opening, list[int]]:
    """Open a product from shares keyed by keyholder number, and list the keyholders whose share was wrong.

    A share counts as wrong if no majority that includes it opens the product. That never names an honest
    keyholder when a majority of honest shares is present; but two liars can make their errors cancel, so
    the list is a diagnosis and not evidence. The opening is right in every case. Raises CannotOpen.
    """
    key.require_same(product.key, "The product")
    for holder, share in shares.items():
        key.require_same(share.key, "A decryption share")
        if not 0 <= holder < key.keyholders:
            raise SealingError(f"A key of {key.keyholders} keyholders has no keyholder {holder}.")
    if len(shares) < key.threshold:
        raise CannotOpen(f"Opening a sum takes {key.threshold} decryption shares, not {len(shares)}.")
    if _all_agree(key, product, shares):
        majorities = _covering_majorities(key, shares)
    else:
        majorities = _correct_majorities(key, product, shares)
    if not majorities:
        raise CannotOpen(f"No {key.threshold} of the {len(shares)} decryption shares open the sum.")

    n, n_squared = mpz(key.n), mpz(key.n_squared)
    unscale = invert(2 * key.delta**2, n)
    plaintexts, witnesses = [], _witnesses(key, shares, majorities[0])
    for ciphertext, witness in zip(product.ciphertexts, witnesses, strict=True):
        mask = nth_power(mpz(witness) ** 2, n)
        scaled, rest = divmod(powmod(ciphertext, 2 * key.delta**2, n_squared) - mask, n)
        # What is left is mask · 2Δ² · m · n. This makes the result exact and not merely very likely.
        if rest:
            raise CannotOpen("The decryption shares do not open the sum.")
        plaintexts.append(int(scaled * invert(mask, n) * unscale % n))
    wrong = sorted(set(shares).difference(*majorities))
    return Opening(key, tuple(plaintexts), witnesses), wrong


def _covering_majorities(key: ThresholdKey, holders: Iterable[int]) -> list[tuple[int, ...]]:
    """The first majority, and that majority with each further holder in its last place."""
    ordered = sorted(holders)
    return [(*ordered[: key.threshold - 1], last) for last in ordered[key.threshold - 1 :]]


def _all_agree(key: ThresholdKey, product: Product, shares: Mapping[int, DecryptionShare]) -> bool:
    """Whether the shares lie on one polynomial, so that every majority opens the product or none does."""
    if any(len(share.values) != len(product.ciphertexts) for share in shares.values()):
        return False
    witnesses = {_witnesses(key, shares, holders) for holders in _covering_majorities(key, shares)}
    return len(witnesses) == 1


def _witnesses(
    key: ThresholdKey, shares: Mapping[int, DecryptionShare], holders: Sequence[int]
) -> tuple[int, ...]:
    """Of w and -w, which prove the same, always the smaller."""
    n, exponents = mpz(key.n), _lagrange(key, holders)
    columns = zip(*(shares[holder].values for holder in holders), strict=True)
    return tuple(int(min(w, n - w)) for w in (_interpolate(column, exponents, n) for column in columns))


def _correct_majorities(
    key: ThresholdKey, product: Product, shares: Mapping[int, DecryptionShare]
) -> list[tuple[int, ...]]:
    """Enough correct majorities to include every share that is in one.

    Each share is first folded into a single number, so trying a majority costs one exponentiation modulo n.
    """
    n = mpz(key.n)
    coefficients = fresh_coefficients(len(product.ciphertexts))
    folded = {
        holder: product_of_powers(share.values, coefficients, n)
        for holder, share in sorted(shares.items())
        if len(share.values) == len(coefficients)
    }
    residues = [ciphertext % n for ciphertext in product.ciphertexts]
    target = powmod(product_of_powers(residues, coefficients, n), 2 * key.delta**2, n)
    majorities: list[tuple[int, ...]] = []
    for holders in combinations(folded, key.threshold):
        if set(holders).difference(*majorities):
            witness = _interpolate([folded[holder] for holder in holders], _lagrange(key, holders), n)
            if public_power(witness, 2 * n, n) == target:
                majorities.append(holders)
    return majorities


def _lagrange(key: ThresholdKey, holders: Sequence[int]) -> list[int]:
    """Δ times each holder's Lagrange coefficient at zero. The divisions are exact."""
    points = [holder + 1 for holder in holders]
    return [
        key.delta * math.prod(y for y in points if y != x) // math.prod(y - x for y in points if y != x)
        for x in points
    ]


def _interpolate(values: Sequence[int], exponents: Sequence[int], n: mpz) -> mpz:
    return (
        math.prod(powmod(value, exponent, n) for value, exponent in zip(values, exponents, strict=True)) % n
    )


def verify_opening(key: ThresholdKey, product: Product, opening: Opening) -> None:
    """Raises InvalidProof, except with chance 2**-128, unless every plaintext is the product's own."""
    verify_openings(key, [(product, opening)])


def verify_openings(key: ThresholdKey, pairs: Iterable[tuple[Product, Opening]]) -> None:
    """Verify a whole round for one long exponentiation. A failure does not say which opening is wrong."""
    claims: list[Claim] = []
    for product, opening in pairs:
        key.require_same(product.key, "The product")
        key.require_same(opening.key, "The opening")
        if len(opening.plaintexts) != len(product.ciphertexts):
            raise InvalidProof("The opening and the sum that it claims to open differ in length.")
        claims += map(Claim, product.ciphertexts, opening.plaintexts, opening.witnesses)
    if not all_hold(key, claims, scale=key.delta**2):
        raise InvalidProof("The opening is not the decryption of the cohort's sum.")
