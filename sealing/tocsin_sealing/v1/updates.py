"""A sealed update, and the check of its proof that the sender knows the plaintexts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from tocsin_sealing.errors import InvalidProof, Malformed, SealingError
from tocsin_sealing.openssl import public_power
from tocsin_sealing.powers import product_of_powers
from tocsin_sealing.v1.batch import Claim, all_hold
from tocsin_sealing.v1.keys import SECURITY_BITS, ThresholdKey
from tocsin_sealing.wire import Format, digest

_UPDATE = Format("sealed update", b"TSUP")
_CHALLENGE_BYTES = SECURITY_BITS // 8


@dataclass(frozen=True)
class Context:
    """Where an update belongs. Its proof holds here and nowhere else."""

    chain_id: int
    contract: bytes
    """The 20-byte address."""
    round: int
    parent: bytes
    """The 32-byte hash of the model that the sender trained from."""
    roster: int
    """The cohort, as a bitmap of site numbers."""
    sender: int
    """The sender's site number."""

    def __post_init__(self) -> None:
        if len(self.contract) != 20 or len(self.parent) != 32:
            raise SealingError("An update's context takes a 20-byte address and a 32-byte model hash.")
        if not all(0 <= number < 1 << 256 for number in (self.chain_id, self.round, self.roster)):
            raise SealingError("An update's chain id, round and roster must each fit in 256 bits.")
        if self.sender < 0 or not self.roster >> self.sender & 1:
            raise SealingError(f"Site {self.sender} is not on the roster that its update names.")

    def to_bytes(self) -> bytes:
        chain_id, number, roster = (value.to_bytes(32) for value in (self.chain_id, self.round, self.roster))
        return chain_id + self.contract + number + self.parent + roster + bytes([self.sender])


@dataclass(frozen=True)
class SealedUpdate:
    """Well-formed ciphertexts with a proof that has not been checked yet."""

    key: ThresholdKey
    ciphertexts: tuple[int, ...] = field(repr=False)
    commitment: int = field(repr=False)
    plaintext_response: int = field(repr=False)
    root_response: int = field(repr=False)

    def __post_init__(self) -> None:
        if not self.ciphertexts:
            raise Malformed("An update has at least one ciphertext.")
        key = self.key
        key.require_units(self.ciphertexts, key.n_squared, "A ciphertext of the update")
        key.require_units([self.commitment], key.n_squared, "The commitment of the update's proof")
        key.require_units(
            [self.plaintext_response, self.root_response], key.n, "A response of the update's proof"
        )

    @staticmethod
    def _widths(key: ThresholdKey, count: int) -> list[int]:
        return [2 * key.width] * (count + 1) + [key.width] * 2

    @classmethod
    def size(cls, key: ThresholdKey, count: int) -> int:
        return _UPDATE.size(cls._widths(key, count))

    def to_bytes(self) -> bytes:
        numbers = [*self.ciphertexts, self.commitment, self.plaintext_response, self.root_response]
        return _UPDATE.encode(numbers, self._widths(self.key, len(self.ciphertexts)))

    @classmethod
    def from_bytes(cls, key: ThresholdKey, count: int, data: bytes) -> Self:
        *ciphertexts, commitment, plaintext, root = _UPDATE.decode(data, cls._widths(key, count))
        return cls(key, tuple(ciphertexts), commitment, plaintext, root)


@dataclass(frozen=True)
class CheckedUpdate:
    """An update whose proof holds in `context`. Only `check_update` and `check_updates` make one."""

    sealed: SealedUpdate
    context: Context


def derive_challenges(
    key: ThresholdKey, context: Context, ciphertexts: tuple[int, ...], commitment: int
) -> tuple[list[int], int]:
    """The coefficients that fold the ciphertexts into one, and the challenge to answer for that one."""
    encoded = (int(ciphertext).to_bytes(2 * key.width) for ciphertext in ciphertexts)
    statement = digest("statement", key.to_bytes(), context.to_bytes(), *encoded)
    stream = digest("coefficients", statement, size=_CHALLENGE_BYTES * len(ciphertexts))
    coefficients = [
        int.from_bytes(stream[i : i + _CHALLENGE_BYTES]) for i in range(0, len(stream), _CHALLENGE_BYTES)
    ]
    challenge = digest("challenge", statement, int(commitment).to_bytes(2 * key.width), size=_CHALLENGE_BYTES)
    return coefficients, int.from_bytes(challenge)


def check_update(key: ThresholdKey, sealed: SealedUpdate, context: Context) -> CheckedUpdate:
    """Raises InvalidProof unless the sender knows the plaintexts and sealed them for this context."""
    (checked,) = check_updates(key, [(sealed, context)])
    if checked is None:
        raise InvalidProof(
            f"The update does not prove that site {context.sender} sealed it for round {context.round}."
        )
    return checked


def check_updates(
    key: ThresholdKey, updates: Sequence[tuple[SealedUpdate, Context]]
) -> list[CheckedUpdate | None]:
    """Check a whole round at once. None stands for each update that `check_update` would refuse."""
    claims = [_claim(key, sealed, context) for sealed, context in updates]
    all_valid = len(claims) > 1 and all_hold(key, claims)
    return [
        CheckedUpdate(sealed, context) if all_valid or all_hold(key, [claim]) else None
        for (sealed, context), claim in zip(updates, claims, strict=True)
    ]


def _claim(key: ThresholdKey, sealed: SealedUpdate, context: Context) -> Claim:
    key.require_same(sealed.key, "The update")
    coefficients, challenge = derive_challenges(key, context, sealed.ciphertexts, sealed.commitment)
    folded = product_of_powers(sealed.ciphertexts, coefficients, key.n_squared)
    expected = sealed.commitment * public_power(folded, challenge, key.n_squared) % key.n_squared
    return Claim(expected, sealed.plaintext_response, sealed.root_response)
