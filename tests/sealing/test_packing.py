import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import seeded
from tocsin_sealing import OutOfRange, Packing, SealingError

PACKINGS = [
    Packing(limit, sites) for limit in (1, 2, 3, 12, 25, 63, 127, 6553, 32767) for sites in range(1, 9)
]


def add(packing, rows, key_bits):
    return [sum(column) for column in zip(*(packing.pack(row, key_bits) for row in rows), strict=True)]


@pytest.mark.parametrize("key_bits", [254, 2048, 3072])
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


@pytest.mark.parametrize("key_bits", [2048, 3072])
def test_the_largest_sum_fills_a_plaintext_and_one_more_slot_would_not_fit(key_bits):
    for packing in PACKINGS:
        slots = packing.slots(key_bits)
        (largest,) = add(packing, np.full((packing.max_cohort, slots), packing.limit), key_bits)
        assert largest + 1 == packing.radix**slots < 2 ** (key_bits - 1) < packing.radix ** (slots + 1)


@seeded
@given(
    st.sampled_from(PACKINGS), st.lists(st.integers(-99, 99) | st.integers(-(2**63), 2**63 - 1), max_size=300)
)
def test_wild_values_stay_in_their_own_slot(packing, values):
    slots, radix = packing.slots(512), packing.radix
    expected = [
        sum(
            min(max(value + packing.limit, 0), radix - 1) * radix**i
            for i, value in enumerate(values[start : start + slots])
        )
        for start in range(0, len(values), slots)
    ]
    assert packing.pack(np.array(values, dtype=np.int64), 512) == expected


@pytest.mark.parametrize("sites", range(2, 6))
@pytest.mark.parametrize("count", [1, 330, 1000])
def test_a_site_that_fills_its_slots_puts_the_sum_out_of_range(sites, count):
    rows = np.zeros((sites, count), dtype=np.int64)
    rows[0] = 1000
    for packing in (Packing(12, sites), Packing(12, 5)):
        with pytest.raises(OutOfRange):
            packing.unpack(add(packing, rows, 2048), count, sites, 2048)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", ">i8"])
def test_the_integer_type_does_not_matter(dtype):
    packing = Packing(32767, 1)
    assert packing.pack(np.array([-128, 127], dtype=dtype), 2048) == packing.pack([-128, 127], 2048)


@pytest.mark.parametrize("plaintext", [-1, 121**295, 73, 121**2], ids=["negative", "top", "slot", "unused"])
def test_a_sum_that_honest_sites_cannot_make_is_out_of_range(plaintext):
    with pytest.raises(OutOfRange):
        Packing(12, 5).unpack([plaintext], 2, 3, 2048)


def test_the_range_follows_the_number_of_sites():
    packing = Packing(8, 4)
    assert packing.unpack([6 * packing.limit], 1, 3, 2048) == [3 * packing.limit]
    with pytest.raises(OutOfRange):
        packing.unpack([6 * packing.limit + 1], 1, 3, 2048)


@seeded
@given(st.integers(0, 2**254), st.integers(1, 128))
def test_any_scalar_reads_as_its_digits(scalar, sites):
    packing = Packing(12, sites)
    digits = [scalar // packing.radix**i % packing.radix for i in range(packing.slots(254))]
    assert packing.read([scalar], len(digits), sites, 254).tolist() == [
        digit - 12 * sites for digit in digits
    ]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Packing(0, 1),
        lambda: Packing(32768, 3),
        lambda: Packing(8, 0),
        lambda: Packing(8, 129),
        lambda: Packing(8, 3).pack([0.5], 2048),
        lambda: Packing(8, 3).pack([[1]], 2048),
        lambda: Packing(8, 3).pack([1], 6),
        lambda: Packing(8, 3).unpack([0], 1, 4, 2048),
        lambda: Packing(8, 3).unpack([0, 0], 1, 3, 2048),
    ],
)
def test_misuse_is_refused_and_not_mistaken_for_a_bad_sum(misuse):
    with pytest.raises(SealingError) as refusal:
        misuse()
    assert not isinstance(refusal.value, OutOfRange)
