"""A sealed update, and the check of its proofs.

Both proofs show that the sender knows what it sent, so that it cannot have built its update from a partner's.
Without the one for the ciphertexts, a total or a complaint would decrypt that partner's share. Without the one
for the commitment, a site could cancel its partners' commitments and have the contract accept a sum of its choice.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Self

from gmpy2 import invert

from tocsin_sealing.commitments import ORDER, SCALAR_BYTES, Point, is_on_curve, openings_hold, weighted_sum
from tocsin_sealing.errors import InvalidProof, Malformed, SealingError
from tocsin_sealing.keys import SECURITY_BITS, PublicKey
from tocsin_sealing.openssl import public_power
from tocsin_sealing.plan import CohortPlan
from tocsin_sealing.powers import product_of_powers, require_units
from tocsin_sealing.wire import Format, digest

_UPDATE = Format("sealed update", b"TSSU")
_COEFFICIENT_BYTES = SECURITY_BITS // 8
_CHALLENGE_BYTES = 32


@dataclass(frozen=True, repr=False)
class SealedShare:
    """One keyholder's ciphertexts, with a Schnorr proof that the sender knows the exponents of their masks."""

    ciphertexts: tuple[int, ...]
    challenge: int
    response: int


@dataclass(frozen=True)
class SealedUpdate:
    """Well formed, with proofs that have not been checked yet."""

    plan: CohortPlan
    sender: int
    commitments: tuple[Point, ...] = field(repr=False)
    """To the update, which is the one that goes on the chain, and then to each seeded share."""
    shares: Mapping[int, SealedShare] = field(repr=False)
    nonce: Point = field(repr=False)
    responses: tuple[int, ...] = field(repr=False)
    """With `nonce`, a Schnorr proof that the sender can open its first commitment."""

    def __post_init__(self) -> None:
        plan = self.plan
        if self.sender not in plan.sites:
            raise SealingError(f"Site {self.sender} is not on the roster that its update names.")
        counts = {holder: len(share.ciphertexts) for holder, share in self.shares.items()}
        due = {holder: plan.ciphertext_count(holder) for holder in plan.holders}
        if (len(self.commitments), len(self.responses), counts) != (plan.threshold, plan.length, due):
            raise Malformed("The update does not have the parts that its plan names.")
        if not all(map(is_on_curve, (*self.commitments, self.nonce))):
            raise Malformed("A commitment of the update is not a point of the curve.")
        if not all(0 <= response < ORDER for response in self.responses):
            raise Malformed("A response of the update's proof is out of range.")
        for holder, share in self.shares.items():
            key = plan.key(holder)
            require_units(key.n, share.ciphertexts, key.n_squared, "A ciphertext of the update")

    @staticmethod
    def _widths(plan: CohortPlan) -> list[int]:
        widths = [SCALAR_BYTES] * (2 * plan.threshold + 2 + plan.length)
        for holder in plan.holders:
            key = plan.key(holder)
            widths += [2 * key.width] * plan.ciphertext_count(holder) + [
                _CHALLENGE_BYTES,
                response_bytes(key),
            ]
        return widths

    @classmethod
    def size(cls, plan: CohortPlan) -> int:
        return _UPDATE.size(cls._widths(plan))

    def to_bytes(self) -> bytes:
        numbers = [*chain(*self.commitments, self.nonce), *self.responses]
        for _, share in sorted(self.shares.items()):
            numbers += [*share.ciphertexts, share.challenge, share.response]
        return _UPDATE.encode(numbers, self._widths(self.plan))

    @classmethod
    def from_bytes(cls, plan: CohortPlan, sender: int, data: bytes) -> Self:
        numbers = iter(_UPDATE.decode(data, cls._widths(plan)))
        *commitments, nonce = [(next(numbers), next(numbers)) for _ in range(plan.threshold + 1)]
        responses = tuple(islice(numbers, plan.length))
        shares = {
            holder: SealedShare(
                tuple(islice(numbers, plan.ciphertext_count(holder))), next(numbers), next(numbers)
            )
            for holder in plan.holders
        }
        return cls(plan, sender, tuple(commitments), shares, nonce, responses)


@dataclass(frozen=True)
class CheckedUpdate:
    """An update whose proofs hold for the shares of `holders`. Only `check_updates` makes one."""

    sealed: SealedUpdate
    holders: frozenset[int]


def response_bytes(key: PublicKey) -> int:
    """A mask's exponent, times a coefficient, summed, and then over 128 bits for the nonce to hide that."""
    return key.width // 2 + 48


def statement_of(
    plan: CohortPlan, sender: int, commitments: Sequence[Point], ciphertexts: Mapping[int, Sequence[int]]
) -> bytes:
    """Every proof's challenge starts from this, so each proof is bound to the whole update."""
    numbers = (
        int(ciphertext).to_bytes(2 * plan.key(holder).width)
        for holder in plan.holders
        for ciphertext in ciphertexts[holder]
    )
    return digest("update", plan.fingerprint, bytes([sender]), *map(_point_bytes, commitments), *numbers)


def commitment_challenge(statement: bytes, nonce: Point) -> int:
    return int.from_bytes(
        digest("commitment challenge", statement, _point_bytes(nonce), size=_COEFFICIENT_BYTES)
    )


def share_challenge(statement: bytes, holder: int, key: PublicKey, nonce: int) -> int:
    parts = statement, bytes([holder]), int(nonce).to_bytes(key.width)
    return int.from_bytes(digest("share challenge", *parts, size=_CHALLENGE_BYTES))


def coefficients_of(challenge: int, count: int) -> list[int]:
    data = digest("share coefficients", challenge.to_bytes(_CHALLENGE_BYTES), size=_COEFFICIENT_BYTES * count)
    return [int.from_bytes(data[i : i + _COEFFICIENT_BYTES]) for i in range(0, len(data), _COEFFICIENT_BYTES)]


def check_update(sealed: SealedUpdate, holder: int) -> CheckedUpdate:
    """Raises InvalidProof unless keyholder `holder` may decrypt its share of this update."""
    (checked,) = check_updates([sealed], [holder])
    if holder not in checked.holders:
        raise InvalidProof(
            f"The update does not prove that site {sealed.sender} sealed it for round {sealed.plan.round}."
        )
    return checked


def check_updates(updates: Sequence[SealedUpdate], holders: Collection[int]) -> list[CheckedUpdate]:
    """Says of each update for which of `holders` its proofs hold. A keyholder need only check its own share."""
    statements = [
        statement_of(u.plan, u.sender, u.commitments, {h: share.ciphertexts for h, share in u.shares.items()})
        for u in updates
    ]
    claims = [
        (
            u.responses,
            weighted_sum([u.nonce, u.commitments[0]], [1, commitment_challenge(statement, u.nonce)]),
        )
        for u, statement in zip(updates, statements, strict=True)
    ]
    return [
        CheckedUpdate(u, frozenset(h for h in holders if known and _share_is_known(u, h, statement)))
        for u, statement, known in zip(updates, statements, openings_hold(claims), strict=True)
    ]


def _share_is_known(update: SealedUpdate, holder: int, statement: bytes) -> bool:
    """Exact and never batched: under a modulus that its keyholder chose, a batch could split the verifiers."""
    key, share = update.plan.key(holder), update.shares[holder]
    coefficients = coefficients_of(share.challenge, len(share.ciphertexts))
    folded = product_of_powers([ciphertext % key.n for ciphertext in share.ciphertexts], coefficients, key.n)
    power = public_power(key.base, share.response, key.n) if share.response else 1
    return share_challenge(statement, holder, key, power * invert(folded, key.n) % key.n) == share.challenge


def _point_bytes(point: Point) -> bytes:
    return b"".join(coordinate.to_bytes(SCALAR_BYTES) for coordinate in point)
