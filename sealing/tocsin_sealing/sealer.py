"""A site's side: share an update, commit to it, encrypt the shares, and prove that it knows them."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from operator import mul

from tocsin_sealing.commitments import ORDER, Point, commit
from tocsin_sealing.errors import SealingError
from tocsin_sealing.keys import PublicKey
from tocsin_sealing.masks import Mask, fixed_base
from tocsin_sealing.openssl import secret_power
from tocsin_sealing.plan import SEED_BITS, CohortPlan, plaintexts_for
from tocsin_sealing.stock import Stock
from tocsin_sealing.updates import (
    SealedShare,
    SealedUpdate,
    coefficients_of,
    commitment_challenge,
    response_bytes,
    share_challenge,
    statement_of,
)


class Sealer:
    """One thread may `prepare` while another seals."""

    def __init__(self) -> None:
        self._masks: dict[PublicKey, Stock[Mask]] = {}

    def prepare(self, keys: Iterable[PublicKey], count: int) -> None:
        """Makes the masks for one update of `count` scalars, and forgets those for other keys. Optional."""
        self._masks = {key: self._stock(key) for key in keys}
        for key, stock in list(self._masks.items()):
            stock.fill(plaintexts_for(count, key))

    def seal(self, plan: CohortPlan, sender: int, scalars: Sequence[int]) -> SealedUpdate:
        # A float would turn the arithmetic below into floating point.
        if len(scalars) != plan.count or not all(isinstance(s, int) and 0 <= s < ORDER for s in scalars):
            raise SealingError(f"An update is {plan.count} scalars: integers below the curve's order.")
        if len(plan.holders) < plan.threshold:
            raise SealingError(
                f"Only {len(plan.holders)} keyholders have a usable key, and opening a sum takes {plan.threshold}."
            )
        vector = [*scalars, secrets.randbelow(ORDER)]
        seeds = {holder: secrets.randbits(SEED_BITS) for holder in plan.seeded}
        committed = [vector, *map(plan.expand, seeds.values())]
        plaintexts = {
            holder: [seeds[holder]]
            if holder in seeds
            else plan.pad(plan.share_from(committed, holder), holder)
            for holder in plan.holders
        }
        return self.encrypt(plan, sender, vector, tuple(map(commit, committed)), plaintexts)

    def encrypt(
        self,
        plan: CohortPlan,
        sender: int,
        vector: Sequence[int],
        commitments: tuple[Point, ...],
        plaintexts: Mapping[int, Sequence[int]],
    ) -> SealedUpdate:
        """The second half of `seal`. Its proofs say nothing of whether the plaintexts are shares of `vector`."""
        if sender not in plan.sites:
            raise SealingError(f"Site {sender} is not on the roster that its update names.")
        exponents, ciphertexts = {}, {}
        for holder in plan.holders:
            key = plan.key(holder)
            masks = [self._stock(key).take() for _ in plaintexts[holder]]
            exponents[holder] = [mask.exponent for mask in masks]
            ciphertexts[holder] = tuple(
                int((1 + plaintext * key.n) * mask.value % key.n_squared)
                for plaintext, mask in zip(plaintexts[holder], masks, strict=True)
            )
        statement = statement_of(plan, sender, commitments, ciphertexts)
        shares = {
            holder: SealedShare(
                ciphertexts[holder], *_prove(statement, holder, plan.key(holder), exponents[holder])
            )
            for holder in plan.holders
        }
        nonces = [secrets.randbelow(ORDER) for _ in vector]
        nonce = commit(nonces)
        challenge = commitment_challenge(statement, nonce)
        responses = tuple((k + challenge * scalar) % ORDER for k, scalar in zip(nonces, vector, strict=True))
        return SealedUpdate(plan, sender, commitments, shares, nonce, responses)

    def _stock(self, key: PublicKey) -> Stock[Mask]:
        return self._masks.get(key) or self._masks.setdefault(key, Stock(fixed_base(key).draw))


def _prove(statement: bytes, holder: int, key: PublicKey, exponents: Sequence[int]) -> tuple[int, int]:
    # Every nonce has the same length, and leaves the response room to grow.
    bits = 8 * response_bytes(key) - 2
    nonce = 1 << bits | secrets.randbits(bits)
    challenge = share_challenge(statement, holder, key, secret_power(key.base, nonce, key.n))
    return challenge, nonce + sum(map(mul, coefficients_of(challenge, len(exponents)), exponents))
