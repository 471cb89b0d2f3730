"""A keyholder's proof that a site sent it a wrong share: the randomness with which anyone can decrypt that share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from gmpy2 import invert

from tocsin_sealing.commitments import commit
from tocsin_sealing.errors import InvalidProof
from tocsin_sealing.keys import PrivateKey
from tocsin_sealing.plan import CohortPlan
from tocsin_sealing.powers import nth_power
from tocsin_sealing.totals import require_own
from tocsin_sealing.updates import CheckedUpdate, SealedUpdate
from tocsin_sealing.wire import Format

_COMPLAINT = Format("complaint", b"TSCO")


@dataclass(frozen=True)
class Complaint:
    width: int
    roots: tuple[int, ...] = field(repr=False)

    @staticmethod
    def _widths(plan: CohortPlan, holder: int) -> list[int]:
        return [plan.key(holder).width] * plan.ciphertext_count(holder)

    @classmethod
    def size(cls, plan: CohortPlan, holder: int) -> int:
        return _COMPLAINT.size(cls._widths(plan, holder))

    def to_bytes(self) -> bytes:
        return _COMPLAINT.encode(self.roots, [self.width] * len(self.roots))

    @classmethod
    def from_bytes(cls, plan: CohortPlan, holder: int, data: bytes) -> Self:
        return cls(plan.key(holder).width, tuple(_COMPLAINT.decode(data, cls._widths(plan, holder))))


def complain(key: PrivateKey, holder: int, update: CheckedUpdate) -> Complaint | None:
    """None if the share is right. A complaint shows only what the update's sender has proven that it knows."""
    require_own(key, holder, update)
    ciphertexts = update.sealed.shares[holder].ciphertexts
    if _is_right(update.sealed, holder, list(map(key.decrypt, ciphertexts))):
        return None
    return Complaint(key.public.width, tuple(map(key.nth_root, ciphertexts)))


def verify_complaint(holder: int, update: SealedUpdate, complaint: Complaint) -> None:
    """Raises InvalidProof unless the update's sender did send a wrong share to keyholder `holder`.

    Each ciphertext is checked exactly: the accuser chose the modulus, and could slip a lie through a batch.
    """
    key, ciphertexts = update.plan.key(holder), update.shares[holder].ciphertexts
    if len(complaint.roots) != len(ciphertexts):
        raise InvalidProof("The complaint and the share that it is about differ in length.")
    plaintexts = []
    for ciphertext, root in zip(ciphertexts, complaint.roots, strict=True):
        mask = nth_power(root, key.n)
        if not 0 < root < key.n or (ciphertext - mask) % key.n:
            raise InvalidProof("The complaint does not decrypt the share that it is about.")
        plaintexts.append(int(ciphertext * invert(mask, key.n_squared) % key.n_squared // key.n))
    if _is_right(update, holder, plaintexts):
        raise InvalidProof("The share that the complaint is about is right.")


def _is_right(update: SealedUpdate, holder: int, plaintexts: Sequence[int]) -> bool:
    """Right shares always add up to a right total, so a wrong total always has a site to blame."""
    plan = update.plan
    if plan.is_oversized(plaintexts, holder):
        return False
    return commit(plan.read(plaintexts, holder)) == plan.commitment_from(update.commitments, holder)
