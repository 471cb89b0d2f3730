import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import seeded
from tocsin_sealing import OutOfRange, Packing, SealingError

PACKINGS = [Packing(bits, sites) for bits in range(2, 17) for sites in range(1, 9) if 2**bits > 2 * sites]


def add(packing, rows, key_bits):
    return [sum(column) for column in zip(*(packing.pack(row, key_bits) for row in rows), strict=True)]


@pytest.mark.parametrize("key_bits", [2048, 3072])
def test_every_packing_adds_up_exactly_even_at_its_limits(key_bits):
    rng = np.random.default_rng(0)
    for packing in PACKINGS:
        for sites in {1, packing.max_cohort}:
            rows = rng.integers(-packing.limit, packing.limit + 1, (sites, 1700))
            rows[:, :3] = [packing.limit, -packing.limit, packing.limit]
            plaintexts = add(packing, rows, key_bits)
            assert len(plaintexts) == packing.plaintext_count(1700, key_bits)
            assert max(plaintexts).bit_length() < key_bits
            assert np.array_equal(packing.unpack(plaintexts, 1700, sites, key_bits), rows.sum(axis=0))


def test_one_more_level_would_overflow_the_slot():
    for packing in PACKINGS:
        span = 2 * packing.max_cohort
        assert span * packing.limit < 2**packing.slot_bits <= span * (packing.limit + 1)


@seeded
@given(st.sampled_from(PACKINGS), st.lists(st.integers(-(2**63), 2**63 - 1), max_size=300))
def test_wild_values_wrap_in_their_own_slot(packing, values):
    slots, bits = 511 // packing.slot_bits, packing.slot_bits
    expected = [
        sum(
            (value + packing.limit) % 2**bits << i * bits
            for i, value in enumerate(values[start : start + slots])
        )
        for start in range(0, len(values), slots)
    ]
    assert packing.pack(np.array(values, dtype=np.int64), 512) == expected


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", ">i8"])
def test_the_integer_type_does_not_matter(dtype):
    packing = Packing(16, 1)
    assert packing.pack(np.array([-128, 127], dtype=dtype), 2048) == packing.pack([-128, 127], 2048)


@pytest.mark.parametrize(
    "plaintext", [-1, 1 << 2040, 253, 1 << 16], ids=["negative", "top", "slot", "unused"]
)
def test_a_sum_that_honest_sites_cannot_make_is_out_of_range(plaintext):
    with pytest.raises(OutOfRange):
        Packing(8, 3).unpack([plaintext], 2, 3, 2048)


def test_the_range_follows_the_number_of_sites():
    packing = Packing(8, 4)
    assert packing.unpack([6 * packing.limit], 1, 3, 2048) == [3 * packing.limit]
    with pytest.raises(OutOfRange):
        packing.unpack([6 * packing.limit + 1], 1, 3, 2048)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Packing(1, 1),
        lambda: Packing(17, 3),
        lambda: Packing(8, 0),
        lambda: Packing(8, 9),
        lambda: Packing(4, 8),
        lambda: Packing(8, 3).pack([0.5], 2048),
        lambda: Packing(8, 3).pack([[1]], 2048),
        lambda: Packing(8, 3).pack([1], 8),
        lambda: Packing(8, 3).unpack([0], 1, 4, 2048),
        lambda: Packing(8, 3).unpack([0, 0], 1, 3, 2048),
    ],
)
def test_misuse_is_refused_and_not_mistaken_for_a_bad_sum(misuse):
    with pytest.raises(SealingError) as refusal:
        misuse()
    assert not isinstance(refusal.value, OutOfRange)
