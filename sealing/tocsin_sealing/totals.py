"""Opening a sum. Each keyholder adds up its shares of a cohort; anyone checks those totals and combines them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from typing import Self

from gmpy2 import mpz

from tocsin_sealing.commitments import ORDER, SCALAR_BYTES, Point, add_points, commit, openings_hold
from tocsin_sealing.errors import CannotOpen, Malformed, SealingError
from tocsin_sealing.keys import PrivateKey
from tocsin_sealing.plan import CohortPlan, interpolate
from tocsin_sealing.updates import CheckedUpdate, SealedUpdate
from tocsin_sealing.wire import Format

_TOTAL = Format("total", b"TSTO")


@dataclass(frozen=True)
class Total:
    """The sum of one keyholder's shares of a cohort. Who gave it is for the signed transaction to say."""

    scalars: tuple[int, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if not all(0 <= scalar < ORDER for scalar in self.scalars):
            raise Malformed("A scalar of the total is out of range.")

    @staticmethod
    def size(plan: CohortPlan) -> int:
        return _TOTAL.size([SCALAR_BYTES] * plan.length)

    def to_bytes(self) -> bytes:
        return _TOTAL.encode(self.scalars, [SCALAR_BYTES] * len(self.scalars))

    @classmethod
    def from_bytes(cls, plan: CohortPlan, data: bytes) -> Self:
        return cls(tuple(_TOTAL.decode(data, [SCALAR_BYTES] * plan.length)))


def give_total(key: PrivateKey, holder: int, updates: Sequence[CheckedUpdate]) -> Total | None:
    """None if the total does not match the commitments. Then `complain` finds a site to blame.

    The caller vouches that the roster is the contract's, and that it totals no other updates for this round.
    """
    for update in updates:
        require_own(key, holder, update)
    sealed = [update.sealed for update in updates]
    expected, plan = _commitment_to_total(holder, sealed), sealed[0].plan
    ciphertexts = [update.shares[holder].ciphertexts for update in sealed]
    if holder not in plan.seeded:
        ciphertexts = [
            tuple(_product(column, key.public.n_squared) for column in zip(*ciphertexts, strict=True))
        ]
    vectors = [plan.read(list(map(key.decrypt, each)), holder) for each in ciphertexts]
    scalars = tuple(sum(column) % ORDER for column in zip(*vectors, strict=True))
    return Total(scalars) if commit(scalars) == expected else None


def require_own(key: PrivateKey, holder: int, update: CheckedUpdate) -> None:
    if holder not in update.holders or update.sealed.plan.key(holder) != key.public:
        raise SealingError(
            "A keyholder decrypts only a share that is sealed to its key and whose proof holds."
        )


def totals_hold(claims: Sequence[tuple[int, Total, Sequence[SealedUpdate]]]) -> list[bool]:
    """For each keyholder, total and cohort's updates, whether that is the total which the sites committed to."""
    return openings_hold([(total.scalars, _commitment_to_total(h, updates)) for h, total, updates in claims])


def open_sum(plan: CohortPlan, totals: Mapping[int, Total], commitment: Point) -> list[int]:
    """The cohort's sum, with its blinding scalar last, from totals by keyholder. Raises CannotOpen.

    `commitment` is the sum of the sites' first commitments, so this needs none of their updates.
    """
    for holders in combinations(sorted(totals), plan.threshold):
        scalars = interpolate([holder + 1 for holder in holders], [totals[h].scalars for h in holders], 0)
        if commit(scalars) == commitment:
            return scalars
    raise CannotOpen(f"No {plan.threshold} of the {len(totals)} totals open the sum.")


def _commitment_to_total(holder: int, updates: Sequence[SealedUpdate]) -> Point:
    plan = updates[0].plan if updates else None
    if (
        not plan
        or sorted(u.sender for u in updates if u.plan == plan) != plan.sites
        or len(updates) != len(plan.sites)
    ):
        raise SealingError("A total is of exactly one update from each site of a cohort.")
    columns = zip(*(update.commitments for update in updates), strict=True)
    return plan.commitment_from(list(map(add_points, columns)), holder)


def _product(numbers: Sequence[int], modulus: int) -> int:
    return int(reduce(lambda a, b: a * b % modulus, map(mpz, numbers)))
