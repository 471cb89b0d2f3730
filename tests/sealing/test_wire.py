import hashlib
import random
from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import cohort_of, context_of, seeded
from tocsin_sealing import (
    DecryptionShare,
    KeyShare,
    Malformed,
    Opening,
    SealedUpdate,
    SealingError,
    check_update,
    combine,
    verify_opening,
)
from tocsin_sealing.testing import InsecureKey
from tocsin_sealing.updates import derive_challenges
from tocsin_sealing.wire import digest

COHORT = cohort_of()
KEY = COHORT.key
OPENING, _ = combine(KEY, COHORT.product, COHORT.shares)
FORMATS = {
    "key": (KEY, InsecureKey.from_bytes),
    "key share": (COHORT.key_shares[0], partial(KeyShare.from_bytes, KEY)),
    "update": (COHORT.sealed[0], partial(SealedUpdate.from_bytes, KEY, 4)),
    "decryption share": (COHORT.shares[0], partial(DecryptionShare.from_bytes, KEY, 4)),
    "opening": (OPENING, partial(Opening.from_bytes, KEY, 4)),
}
each_format = pytest.mark.parametrize(("value", "parse"), FORMATS.values(), ids=FORMATS)


def with_one_bit_flipped(data):
    rng = random.Random(0)
    for i in range(len(data)):
        yield data[:i] + bytes([data[i] ^ 1 << rng.randrange(8)]) + data[i + 1 :]


@each_format
def test_a_value_comes_back_from_its_bytes(value, parse):
    assert parse(value.to_bytes()) == value


def test_sizes_are_known_before_anything_is_fetched():
    for value in (COHORT.sealed[0], COHORT.shares[0], OPENING):
        assert len(value.to_bytes()) == value.size(KEY, 4)


@each_format
def test_any_other_length_or_format_is_refused(value, parse):
    data = value.to_bytes()
    others = [other.to_bytes() for other, _ in FORMATS.values() if other is not value]
    for wrong in [*(data[:cut] for cut in range(len(data))), data + b"\0", data * 2, *others]:
        with pytest.raises(SealingError):
            parse(wrong)


@each_format
def test_a_later_version_is_named(value, parse):
    data = value.to_bytes()
    with pytest.raises(Malformed, match="version 2"):
        parse(data[:4] + b"\x02" + data[5:])


@each_format
@seeded
@given(st.integers(0, 800), st.binary(max_size=130) | st.sampled_from([bytes(130), b"\xff" * 130]))
def test_damaged_bytes_are_refused_or_are_the_one_encoding_of_a_value(value, parse, start, patch):
    data = value.to_bytes()
    start %= len(data)
    damaged = (data[:start] + patch + data[start + len(patch) :])[: len(data)]
    with suppress(SealingError):
        assert parse(damaged).to_bytes() == damaged


def test_every_byte_of_an_update_is_covered_by_its_proof():
    for data in with_one_bit_flipped(COHORT.sealed[0].to_bytes()):
        with pytest.raises(SealingError):
            check_update(KEY, SealedUpdate.from_bytes(KEY, 4, data), context_of(1))


def test_every_byte_of_an_opening_is_verified():
    for data in with_one_bit_flipped(OPENING.to_bytes()):
        with pytest.raises(SealingError):
            verify_opening(KEY, COHORT.product, Opening.from_bytes(KEY, 4, data))


def test_hashed_parts_cannot_run_into_each_other():
    assert (
        len({digest("a", b"b", b"c"), digest("a", b"bc"), digest("ab", b"c"), digest("a", b"bc", b"")}) == 4
    )


def test_the_proofs_transcript_is_the_documented_one():
    """Ledgers outlive releases: changing any of this needs a new format version."""

    def shake(size, *parts):
        return hashlib.shake_256(b"".join(len(part).to_bytes(8) + part for part in parts)).digest(size)

    key = b"TSPK\x01\x03" + KEY.n.to_bytes(64)
    roster = (2 + 16 + 2**200).to_bytes(32)
    context = (31337).to_bytes(32) + b"\x11" * 20 + (7).to_bytes(32) + b"\x22" * 32 + roster + b"\x04"
    statement = shake(32, b"tocsin/1/statement", key, context, (5).to_bytes(128), (6).to_bytes(128))
    stream = shake(32, b"tocsin/1/coefficients", statement)
    challenge = shake(16, b"tocsin/1/challenge", statement, (9).to_bytes(128))
    assert derive_challenges(KEY, context_of(4), (5, 6), 9) == (
        [int.from_bytes(stream[:16]), int.from_bytes(stream[16:])],
        int.from_bytes(challenge),
    )
