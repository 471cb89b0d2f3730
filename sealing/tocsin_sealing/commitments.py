"""Vector Pedersen commitments on BN254, the curve that Ethereum's precompiles know.

A commitment to (s₀, s₁, …) is Σ sᵢ·Gᵢ. The last scalar is random and hides the others. Commitments add up as
their vectors do, so a contract can check a cohort's sum against the sum of its sites' commitments.
"""

import os
import secrets
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import count, zip_longest
from operator import mul
from typing import Any

from eth_utils.crypto import keccak
from gmpy2 import powmod
from zksnake._algebra import ec_bn254

from tocsin_sealing.errors import Malformed

# The library would start a thread for each core. That costs more than it saves, and hangs a forked child.
os.environ.setdefault("RAYON_NUM_THREADS", "1")

FIELD = 21888242871839275222246405745257275088696311157297823662689037894645226208583
ORDER = 21888242871839275222246405745257275088548364400416034343698204186575808495617
SCALAR_BITS = 254
"""What `Packing` takes as `key_bits` to make scalars: they are then below 2**253, and so below `ORDER`."""

SCALAR_BYTES = 32

Point = tuple[int, int]
IDENTITY: Point = (0, 0)


@cache
def generator(index: int) -> Point:
    """The first x with a point, from keccak("tocsin generator" ‖ uint256(index)) up, and y = (x³ + 3)^((p+1)/4).

    Nobody knows how one generator is a multiple of another, which is what makes a commitment binding.
    """
    start = int.from_bytes(keccak(b"tocsin generator" + index.to_bytes(32)))
    xs = (x % FIELD for x in count(start))
    return next(filter(is_on_curve, ((x, int(powmod(x**3 + 3, (FIELD + 1) // 4, FIELD))) for x in xs)))


def is_on_curve(point: Point) -> bool:
    """As the precompiles decide it. The curve has prime order, so there is no subgroup to check."""
    x, y = point
    return point == IDENTITY or (0 <= x < FIELD and 0 <= y < FIELD and (y * y - x**3 - 3) % FIELD == 0)


def commit(scalars: Sequence[int]) -> Point:
    return _sum([_native_generator(i) for i in range(len(scalars))], scalars)


def openings_hold(claims: Sequence[tuple[Sequence[int], Point]]) -> list[bool]:
    """Whether each vector is the one that its point commits to. When all are, this costs one commitment.

    The claims are folded with fresh 128-bit coefficients, so a false one passes with chance 2**-128.
    """
    if len(claims) > 1:
        factors = [secrets.randbits(128) for _ in claims]
        columns = zip_longest(*(scalars for scalars, _ in claims), fillvalue=0)
        folded = [sum(map(mul, factors, column)) for column in columns]
        if commit(folded) == weighted_sum([point for _, point in claims], factors):
            return [True] * len(claims)
    return [commit(scalars) == point for scalars, point in claims]


def add_points(points: Iterable[Point]) -> Point:
    return _plain(sum(map(_native, points), ec_bn254.PointG1.identity()))


def weighted_sum(points: Sequence[Point], scalars: Sequence[int]) -> Point:
    terms = (_native(point) * int(scalar % ORDER) for point, scalar in zip(points, scalars, strict=True))
    return _plain(sum(terms, ec_bn254.PointG1.identity()))


def _sum(points: list[Any], scalars: Sequence[int]) -> Point:
    return _plain(ec_bn254.multiscalar_mul_g1(points, [int(scalar % ORDER) for scalar in scalars]))


@cache
def _native_generator(index: int) -> Any:
    return _native(generator(index))


def _native(point: Point) -> Any:
    if not is_on_curve(point):
        raise Malformed("A commitment is not a point of the curve.")
    return ec_bn254.PointG1.identity() if point == IDENTITY else ec_bn254.PointG1(*point)


def _plain(point: Any) -> Point:
    return IDENTITY if point.is_zero() else (point.x, point.y)
