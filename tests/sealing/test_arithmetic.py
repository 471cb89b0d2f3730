import math
import random

import gmpy2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sealing.federation import dealt, seeded
from tocsin_sealing import primes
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


@pytest.mark.parametrize("bits", [512, 1024, 2048])
def test_a_mask_is_phes_encryption_of_zero_with_a_long_exponent(bits):
    key, _, _ = dealt(bits, 3)
    base = fixed_base(key)
    masks = [base.draw() for _ in range(64)]
    for mask in masks[:3]:
        assert mask.value == key.paillier.raw_encrypt(0, r_value=int(pow(base.root, mask.exponent, key.n)))
    for bit in range(bits // 2):
        assert {mask.exponent >> bit & 1 for mask in masks} == {0, 1}


def test_the_fixed_base_generates_every_number_of_jacobi_symbol_one():
    key, _, private = dealt(512, 3)
    root, p, q = fixed_base(key).root, private.p // 2, private.q // 2
    assert gmpy2.jacobi(root, key.n) == 1
    assert all(pow(root, order, key.n) != 1 for order in (2 * p, 2 * q, p * q))


def test_the_sieve_drops_exactly_the_candidates_with_a_small_factor():
    start, sieve = 12 * 10**30 + 11, primes._primes_from_five(1000)
    small = gmpy2.primorial(1000)
    candidates = enumerate(range(start, start + 12 * 3000, 12))
    expected = [step for step, p in candidates if gmpy2.gcd(p * (p // 2), small) == 1]
    assert primes._survivors(gmpy2.mpz(start), 3000, sieve) == expected


@pytest.mark.parametrize("seed", range(5))
def test_primes_are_safe_and_large(seed):
    p = primes.safe_prime(256, random.Random(seed).randrange)
    assert p >> 254 == 3
    assert gmpy2.is_bpsw_prp(p) and gmpy2.is_bpsw_prp(p // 2)
