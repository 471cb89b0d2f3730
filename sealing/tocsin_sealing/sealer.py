"""A site's side: encrypt plaintexts and prove knowledge of them, with the slow parts done ahead."""

import os
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import mul
from typing import Any, Generic, NoReturn, TypeVar
from weakref import WeakSet

from gmpy2 import mpz

from tocsin_sealing.errors import SealingError
from tocsin_sealing.keys import ThresholdKey
from tocsin_sealing.masks import fixed_base
from tocsin_sealing.openssl import secret_power
from tocsin_sealing.updates import Context, SealedUpdate, derive_challenges

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class _Nonce:
    """The proof's first move: `commitment` encrypts `plaintext` with randomness `root`."""

    plaintext: int
    root: int
    commitment: int


class _Stock(Generic[T]):
    """Secrets made ahead. Each is handed out once, even across threads, and never to a forked child."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._items: deque[T] = deque()
        _STOCKS.add(self)

    def fill(self, count: int) -> None:
        while len(self._items) < count:
            self._items.append(self._make())

    def discard(self) -> None:
        self._items.clear()

    def take(self) -> T:
        try:
            return self._items.popleft()
        except IndexError:
            return self._make()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Masks cannot be copied or stored: using one twice reveals an update.")


_STOCKS: WeakSet[_Stock[Any]] = WeakSet()


def _discard_stocks() -> None:
    for stock in _STOCKS:
        stock.discard()


# Comparing process ids would not do: a descendant can be given the id of the process that made the masks.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_discard_stocks)


class Sealer:
    """Seals updates under one key. One thread may `prepare` while another seals."""

    def __init__(self, key: ThresholdKey) -> None:
        self.key = key
        self._base = fixed_base(key)
        self._masks = _Stock(self._base.draw)
        self._nonces = _Stock(self._draw_nonce)

    def prepare(self, count: int) -> None:
        """Top up to what one update of `count` plaintexts needs. Optional: `seal` makes what is missing."""
        self._nonces.fill(1)
        self._masks.fill(count)

    def seal(self, plaintexts: Sequence[int], context: Context) -> SealedUpdate:
        n, n_squared = mpz(self.key.n), mpz(self.key.n_squared)
        # A float would turn the arithmetic below into floating point.
        if not plaintexts or not all(isinstance(m, int | mpz) and 0 <= m < n for m in plaintexts):
            raise SealingError("An update is one or more plaintexts: integers from 0 to n - 1.")
        masks = [self._masks.take() for _ in plaintexts]
        nonce = self._nonces.take()
        ciphertexts = tuple(
            int((1 + plaintext * n) * mask.value % n_squared)
            for plaintext, mask in zip(plaintexts, masks, strict=True)
        )
        coefficients, challenge = derive_challenges(self.key, context, ciphertexts, nonce.commitment)
        folded_plaintext = sum(map(mul, coefficients, plaintexts))
        folded_exponent = sum(map(mul, coefficients, (mask.exponent for mask in masks)))
        return SealedUpdate(
            self.key,
            ciphertexts,
            nonce.commitment,
            int((nonce.plaintext + challenge * folded_plaintext) % n),
            int(nonce.root * secret_power(self._base.root, challenge * folded_exponent, n) % n),
        )

    def _draw_nonce(self) -> _Nonce:
        n, n_squared = self.key.n, self.key.n_squared
        # A root from the fixed base would be far cheaper, but too short to hide the masks in the response.
        plaintext, root = secrets.randbelow(n), 1 + secrets.randbelow(n - 1)
        return _Nonce(
            plaintext, root, int((1 + plaintext * n) * secret_power(root, n, n_squared) % n_squared)
        )
