import math

from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import key_of, seeded
from tocsin_sealing.commitments import IDENTITY, ORDER, add_points, commit, generator, openings_hold
from tocsin_sealing.masks import fixed_base
from tocsin_sealing.powers import nth_power, product_of_powers

numbers = st.integers(0, 2**300)
exponents = st.integers(0, 3) | st.integers(0, 2**128)


@seeded
@given(st.lists(st.tuples(numbers, exponents), max_size=20), st.integers(2, 2**256))
def test_a_product_of_powers_equals_the_plain_one(pairs, modulus):
    expected = math.prod(pow(base, exponent, modulus) for base, exponent in pairs) % modulus
    assert product_of_powers([pair[0] for pair in pairs], [pair[1] for pair in pairs], modulus) == expected


@seeded
@given(numbers, st.integers(1, 2**255))
def test_an_nth_power_equals_the_plain_one(base, half):
    n = 2 * half + 1
    assert nth_power(base, n) == pow(base, n, n * n)


def test_a_mask_is_phes_encryption_of_zero_with_a_long_exponent():
    key = key_of(0)
    masks = [fixed_base(key.public).draw() for _ in range(64)]
    for mask in masks[:3]:
        randomness = pow(key.public.root, mask.exponent, key.public.n)
        assert mask.value == key.paillier.public_key.raw_encrypt(0, r_value=randomness)
    for bit in range(1024):
        assert {mask.exponent >> bit & 1 for mask in masks} == {0, 1}


@seeded
@given(st.lists(st.tuples(st.integers(0, ORDER - 1), st.integers(0, ORDER - 1)), max_size=5))
def test_commitments_add_up_as_their_vectors_do(pairs):
    first, second = [a for a, _ in pairs], [b for _, b in pairs]
    assert add_points([commit(first), commit(second)]) == commit([a + b for a, b in pairs])
    assert add_points([commit(first), commit([-a for a in first])]) == IDENTITY


def test_a_commitment_tells_positions_apart():
    assert [commit([1]), commit([0, 1])] == [generator(0), generator(1)]
    assert openings_hold([([1, 2], commit([2, 1])), ([2, 1], commit([1, 2])), ([3], commit([3]))]) == [
        False,
        False,
        True,
    ]
