"""The compiled contracts of this version, and the bytes that they read and write."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cache, lru_cache
from importlib.resources import files

from eth_utils.crypto import keccak

from tocsin_ledger.ethereum.abi import Interface, from_hex
from tocsin_ledger.rules.v2.types import Standing
from tocsin_ledger.terms import Phase, bitmap_of

CREATED = ("Members", "Rules", "Rounds")
"""`Members` creates `Alerts` and `Rounds` creates `Verifier`, so their code holds those too."""
WORD = 32
OPENING_BYTES = 2**16  # half of what geth takes in a transaction


@cache
def interface(name: str) -> Interface:
    return Interface(name, json.loads((files(__package__) / "artifacts" / f"{name}.json").read_bytes()))


def pledge_of(
    contract: str,
    round: int,
    phase: Phase,
    site: int,
    salt: bytes,
    scores: bytes,
    candidates: Sequence[bytes] = (),
) -> bytes:
    """The hash by which a scorer binds itself to a report or, with `candidates`, to a ballot."""
    sender = from_hex(contract) + round.to_bytes(4) + bytes([phase, site])
    return keccak(sender + salt + b"".join(candidates) + scores)


def opening_calls(
    round: int, sums: Mapping[int, Sequence[int]], commitments: Mapping[int, tuple[int, int]]
) -> list[tuple[int, int, bytes, bytes]]:
    """The arguments of the calls to `open` that carry these cohorts' sums, each with its blinding last.

    `commitments` holds the whole round's, by site, in the order in which they came.
    """
    cohorts = sorted(sums)
    count = max(OPENING_BYTES // (WORD * len(sums[cohorts[0]])), 1) if cohorts else 1
    submissions = b"".join(bytes([site]) + _words(point) for site, point in commitments.items())
    return [
        (round, bitmap_of(batch), b"".join(_words(sums[cohort]) for cohort in batch), submissions)
        for batch in (cohorts[start : start + count] for start in range(0, len(cohorts), count))
    ]


def _words(numbers: Sequence[int]) -> bytes:
    return b"".join(int(number).to_bytes(WORD) for number in numbers)


def scalars_of(words: bytes) -> list[int]:
    return [int.from_bytes(word) for word in cut(words, WORD)]


def cut(data: bytes, width: int) -> list[bytes]:
    return [data[start : start + width] for start in range(0, len(data), width)]


@lru_cache(maxsize=1024)
def pack_standing(standing: Standing) -> int:
    """As contracts/rules/Packed.sol does."""
    return sum(value << shift for value, (shift, _) in zip(astuple(standing), _fields(), strict=True))


@lru_cache(maxsize=1024)
def unpack_standing(word: int) -> Standing:
    values = [
        word >> shift & (1 << bits) - 1 if bits else bool(word >> shift & 1) for shift, bits in _fields()
    ]
    return Standing(*values)  # type: ignore[arg-type]


@cache
def _fields() -> list[tuple[int, int]]:
    """Where each field of the Solidity struct starts, and its bits, or 0 for a bool."""
    fields, shift = [], 0
    for bits in re.findall(r"bool|uint(\d+)", interface("Rules").functions["pack"].types[0]):
        fields.append((shift, int(bits or 0)))
        shift += int(bits or 8)
    return fields
