"""A keyholder's own Paillier key, and the proof that lets others encrypt to it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import gmpy2
from gmpy2 import mpz
from phe import PaillierPrivateKey, PaillierPublicKey
from phe.util import getprimeover

from tocsin_sealing.errors import InvalidProof, Malformed, SealingError
from tocsin_sealing.openssl import public_power, secret_power
from tocsin_sealing.wire import HEADER_BYTES, Format, digest

KEY_SIZES = (2048, 3072)
MIN_KEYHOLDERS = 3
MAX_KEYHOLDERS = 7
SECURITY_BITS = 128

# If a prime above 2**16 divides both n and φ(n), under 2**-16 of all numbers have an n-th root.
_SMALLEST_FACTOR_BITS = 16
PROOF_ROOTS = SECURITY_BITS // _SMALLEST_FACTOR_BITS

_PRIVATE = Format("private key", b"TSSK")


@dataclass(frozen=True)
class PublicKey:
    """A modulus n with gcd(n, φ(n)) = 1, so that a ciphertext has exactly one plaintext.

    Take another's key only from `proven`. Nothing shows that n is hard to factor: a weak key gives away its own
    holder's shares, as that holder could anyway.
    """

    n: int = field(repr=False)

    @classmethod
    def proven(cls, modulus: bytes, proof: bytes, owner: bytes) -> Self:
        """`owner` names the keyholder and its federation, so that nobody can pass off another's key as its own."""
        key = cls(int.from_bytes(modulus))
        if key.bits not in KEY_SIZES or len(modulus) != key.width:
            raise Malformed(f"A key has {' or '.join(map(str, KEY_SIZES))} bits, not {key.bits}.")
        if len(proof) != PROOF_ROOTS * key.width:
            raise Malformed(f"The key's proof has {len(proof)} bytes instead of {PROOF_ROOTS * key.width}.")
        challenges = key.challenges(owner)
        # A base that shared a factor with n would make honest sites' ciphertexts look malformed.
        if (
            gmpy2.gcd(
                key.n, gmpy2.primorial(1 << _SMALLEST_FACTOR_BITS) * math.prod(challenges, start=key.root)
            )
            != 1
        ):
            raise InvalidProof("The key has a small factor.")
        for i, challenge in enumerate(challenges):
            root = int.from_bytes(proof[i * key.width : (i + 1) * key.width])
            if root >= key.n or public_power(root, key.n, key.n) != challenge:
                raise InvalidProof("The key does not prove that it is a Paillier key of its keyholder.")
        return key

    @property
    def bits(self) -> int:
        return self.n.bit_length()

    @property
    def width(self) -> int:
        """Bytes of a number modulo n."""
        return self.bits // 8

    @property
    def modulus(self) -> bytes:
        return self.n.to_bytes(self.width)

    @cached_property
    def n_squared(self) -> mpz:
        return mpz(self.n) ** 2

    @cached_property
    def root(self) -> int:
        """h. The randomness of every ciphertext is a power of it."""
        return -(self._hashed("base") ** 2) % self.n

    @cached_property
    def base(self) -> mpz:
        """hⁿ mod n. Modulo n, every ciphertext is a power of it."""
        return public_power(self.root, self.n, self.n)

    def challenges(self, owner: bytes) -> list[int]:
        return [self._hashed("key proof", owner, bytes([i])) for i in range(PROOF_ROOTS)]

    def _hashed(self, purpose: str, *parts: bytes) -> int:
        size = self.width + SECURITY_BITS // 8
        return int.from_bytes(digest(purpose, self.modulus, *parts, size=size)) % self.n


class PrivateKey:
    """`phe`'s key, with its exponentiations done in constant time."""

    def __init__(self, p: int, q: int) -> None:
        self.public = PublicKey(p * q)
        self.paillier = PaillierPrivateKey(PaillierPublicKey(p * q), p, q)

    @classmethod
    def generate(cls, bits: int = KEY_SIZES[0]) -> Self:
        """Masks from a fixed base need p ≡ q ≡ 3 mod 4 and gcd(p - 1, q - 1) = 2."""
        if bits not in KEY_SIZES:
            raise SealingError(f"A key has {' or '.join(map(str, KEY_SIZES))} bits, not {bits}.")
        primes: list[int] = []
        while True:
            if (p := getprimeover(bits // 2)) % 4 == 3 and p.bit_length() == bits // 2:
                for q in primes:
                    if (p * q).bit_length() == bits and math.gcd(p - 1, q - 1) == 2:
                        return cls(p, q)
                primes.append(p)

    def prove(self, owner: bytes) -> bytes:
        """The n-th roots of hashed numbers (Goldberg, Reyzin, Sagga and Baldimtsi)."""
        key = self.public
        return b"".join(self.nth_root(challenge).to_bytes(key.width) for challenge in key.challenges(owner))

    def decrypt(self, ciphertext: int) -> int:
        key = self.paillier
        halves = (
            key.l_function(secret_power(ciphertext % square, prime - 1, square), prime) * factor % prime
            for prime, square, factor in ((key.p, key.psquare, key.hp), (key.q, key.qsquare, key.hq))
        )
        return int(key.crt(*halves))

    def nth_root(self, number: int) -> int:
        """Modulo n. Of a ciphertext, that is its randomness, with which anyone can decrypt it."""
        key, n = self.paillier, self.public.n
        halves = (secret_power(number % prime, pow(n, -1, prime - 1), prime) for prime in (key.p, key.q))
        root = int(key.crt(*halves))
        # A root that a fault had made wrong in one half would give the factors away.
        if public_power(root, n, n) != number % n:
            raise SealingError("The private key does not take roots: it is damaged.")
        return root

    def to_bytes(self) -> bytes:
        """The factors in the clear."""
        return _PRIVATE.encode([self.paillier.p, self.paillier.q], [self.public.width // 2] * 2)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        p, q = _PRIVATE.decode(data, [(len(data) - HEADER_BYTES) // 2] * 2)
        if (p * q).bit_length() not in KEY_SIZES or p == q or not (gmpy2.is_prime(p) and gmpy2.is_prime(q)):
            raise Malformed("The private key is damaged.")
        return cls(p, q)
