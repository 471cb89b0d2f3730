from dataclasses import replace
from itertools import combinations

import pytest

from tests.sealing.federation import SITES, cohort_of, context_of, dealt
from tocsin_sealing import (
    CannotOpen,
    DecryptionShare,
    InvalidProof,
    Malformed,
    Opening,
    Sealer,
    SealingError,
    check_update,
    combine,
    give_share,
    multiply,
    openings,
    verify_opening,
    verify_openings,
)

COHORT = cohort_of()
KEY, PRODUCT = COHORT.key, COHORT.product
OPENING, _ = combine(KEY, PRODUCT, COHORT.shares)


def scaled(share, factor, position=-1):
    values = list(share.values)
    values[position] = values[position] * factor % share.key.n
    return DecryptionShare(share.key, tuple(values))


def subsets(shares, sizes):
    return (dict(subset) for size in sizes for subset in combinations(shares.items(), size))


@pytest.mark.parametrize("keyholders", range(2, 8))
def test_every_majority_opens_what_phe_decrypts(keyholders):
    cohort = cohort_of(keyholders)
    key, product = cohort.key, cohort.product
    results = [
        combine(key, product, some) for some in subsets(cohort.shares, range(key.threshold, keyholders + 1))
    ]
    opening = results[0][0]
    assert all(result == (opening, []) for result in results)
    assert opening.plaintexts == cohort.sums == tuple(map(cohort.private.raw_decrypt, product.ciphertexts))
    verify_opening(key, product, opening)


@pytest.mark.parametrize("keyholders", range(2, 8))
def test_no_minority_opens_anything(keyholders):
    cohort = cohort_of(keyholders)
    key, product = cohort.key, cohort.product
    for some in subsets(cohort.shares, range(key.threshold)):
        with pytest.raises(CannotOpen):
            combine(key, product, some)
    for some in subsets(cohort.shares, [key.threshold - 1]):
        # Neither passing one share off as a missing keyholder's nor interpolating without it helps.
        with pytest.raises(CannotOpen):
            combine(key, product, dict.fromkeys(cohort.shares, next(iter(some.values()))) | some)
        column = [share.values[0] for share in some.values()]
        witness = openings._interpolate(column, openings._lagrange(key, list(some)), key.n)
        assert pow(witness, 2 * key.n, key.n) != pow(product.ciphertexts[0], 2 * key.delta**2, key.n)


@pytest.mark.parametrize("keyholders", [3, 4, 5, 7])
def test_every_minority_of_wrong_shares_is_named_and_the_sum_still_opens(keyholders):
    cohort = cohort_of(keyholders)
    for liars in subsets(cohort.shares, range(1, keyholders - cohort.key.threshold + 1)):
        lies = {
            holder: scaled(share, (2, 3, 5, 7, 11, 13, 17)[holder], holder % 4)
            for holder, share in liars.items()
        }
        opening, wrong = combine(cohort.key, cohort.product, cohort.shares | lies)
        assert (opening.plaintexts, wrong) == (cohort.sums, list(liars))


def test_liars_whose_errors_cancel_neither_change_the_sum_nor_frame_an_honest_majority():
    cohort = cohort_of(5)
    # The errors lie on x(x - 3), which is zero at the secret and at the third keyholder.
    error = pow(5, -2, cohort.key.n)
    lies = {holder: scaled(cohort.shares[holder], error) for holder in (0, 1)}
    assert combine(cohort.key, cohort.product, lies | {2: cohort.shares[2]})[0].plaintexts == cohort.sums
    opening, wrong = combine(cohort.key, cohort.product, cohort.shares | lies)
    assert opening.plaintexts == cohort.sums
    assert not set(wrong) & {2, 3, 4}


def test_a_wrong_share_in_a_bare_majority_waits_for_another():
    with pytest.raises(CannotOpen):
        combine(KEY, PRODUCT, {0: scaled(COHORT.shares[0], 2), 1: COHORT.shares[1]})


def test_a_wrong_share_that_passed_the_screening_would_still_open_nothing(monkeypatch):
    monkeypatch.setattr(openings, "fresh_coefficients", lambda count: [0] * count)
    with pytest.raises(CannotOpen):
        combine(KEY, PRODUCT, COHORT.shares | {0: scaled(COHORT.shares[0], 2)})


def test_shares_that_agree_on_a_wrong_witness_open_nothing():
    with pytest.raises(CannotOpen):
        combine(KEY, PRODUCT, {holder: scaled(share, 2) for holder, share in COHORT.shares.items()})


@pytest.mark.parametrize("keyholders", range(2, 8))
def test_shares_that_agree_are_not_screened(monkeypatch, keyholders):
    cohort = cohort_of(keyholders)
    monkeypatch.delattr(openings, "_correct_majorities")
    assert combine(cohort.key, cohort.product, cohort.shares)[0].plaintexts == cohort.sums


@pytest.mark.parametrize("count", [3, 4])
def test_a_share_of_another_product_is_wrong(count):
    other = cohort_of(count=count, bits=512).shares[1]
    assert combine(KEY, PRODUCT, COHORT.shares | {1: other}) == (OPENING, [1])


def test_flipping_a_shares_sign_changes_nothing():
    for some in subsets(COHORT.shares, [2]):
        for holder in some:
            assert combine(KEY, PRODUCT, some | {holder: scaled(some[holder], -1)}) == (OPENING, [])


def test_a_flipped_witness_verifies_every_time_so_verifiers_cannot_be_split():
    flipped = replace(OPENING, witnesses=(KEY.n - OPENING.witnesses[0], *OPENING.witnesses[1:]))
    for _ in range(40):
        verify_opening(KEY, PRODUCT, flipped)


def test_a_negated_ciphertext_opens_like_any_other():
    """A sender may pick any randomness, including one outside the fixed base's group."""
    product = replace(
        PRODUCT, ciphertexts=tuple(c * pow(-2, KEY.n, KEY.n_squared) for c in PRODUCT.ciphertexts)
    )
    opening, _ = combine(KEY, product, {s.holder: give_share(KEY, s, product) for s in COHORT.key_shares})
    assert opening.plaintexts == COHORT.sums
    verify_opening(KEY, product, opening)


@pytest.mark.parametrize("name", ["plaintexts", "witnesses"])
@pytest.mark.parametrize(
    "errors", [(1, 0, 0, 0), (0, 0, 0, 1), (1, -1, 0, 0), (0, KEY.n // 2, 0, 0)], ids=range(4)
)
def test_a_changed_opening_fails_even_if_the_changes_add_up_to_nothing(name, errors):
    numbers = tuple(
        (number + error) % KEY.n for number, error in zip(getattr(OPENING, name), errors, strict=True)
    )
    with pytest.raises(InvalidProof):
        verify_opening(KEY, PRODUCT, replace(OPENING, **{name: numbers}))


def test_a_plaintext_plus_the_modulus_is_refused():
    for shift in (KEY.n, -KEY.n):
        with pytest.raises(Malformed):
            replace(OPENING, plaintexts=(OPENING.plaintexts[0] + shift, *OPENING.plaintexts[1:]))


def test_witnesses_and_shares_must_be_reduced_units():
    for number in (0, KEY.n, KEY.n + 1, COHORT.private.q):
        for values in ((number,), (number, 2, 3), (2, number, 3), (2, 3, number)):
            with pytest.raises(Malformed):
                Opening(KEY, (0,) * len(values), values)
            with pytest.raises(Malformed):
                DecryptionShare(KEY, values)


def test_a_shortened_opening_or_one_of_another_sum_fails():
    with pytest.raises(InvalidProof):
        verify_opening(KEY, PRODUCT, Opening(KEY, OPENING.plaintexts[:3], OPENING.witnesses[:3]))
    with pytest.raises(InvalidProof):
        verify_opening(KEY, multiply(KEY, COHORT.sealed[:2]), OPENING)


def test_a_round_verifies_at_once_only_if_every_opening_is_right():
    other = cohort_of(count=3)
    opening, _ = combine(KEY, other.product, other.shares)
    verify_openings(KEY, [(PRODUCT, OPENING), (other.product, opening)])
    with pytest.raises(InvalidProof):
        verify_openings(KEY, [(PRODUCT, OPENING), (other.product, replace(opening, plaintexts=(0, 0, 0)))])


def test_a_keyholder_shares_only_a_whole_checked_cohort():
    a, b, c = COHORT.checked

    def checked(context):
        return check_update(KEY, Sealer(KEY).seal([0] * 4, context), context)

    stale, stranger = checked(replace(context_of(200), round=6)), checked(context_of(200, (*SITES, 9)))
    for updates in ([a], [a, b], [a, b, b], [a, b, c, c], [a, b, c.sealed], [a, b, stale], [a, b, stranger]):
        with pytest.raises(SealingError, match="each site of a cohort"):
            give_share(KEY, COHORT.key_shares[0], multiply(KEY, updates))
    assert give_share(KEY, COHORT.key_shares[0], multiply(KEY, [c, a, b])) == COHORT.shares[0]


def test_unchecked_updates_suffice_to_combine_and_verify():
    product = multiply(KEY, COHORT.sealed)
    assert combine(KEY, product, COHORT.shares) == (OPENING, [])
    verify_opening(KEY, product, OPENING)


def test_parts_that_do_not_belong_together_are_refused():
    other, other_shares, _ = dealt(512, 3, seed=1)
    for misuse in (
        lambda: multiply(KEY, []),
        lambda: multiply(KEY, [COHORT.sealed[0], cohort_of(count=3).sealed[1]]),
        lambda: multiply(other, COHORT.checked),
        lambda: give_share(KEY, other_shares[0], PRODUCT),
        lambda: give_share(other, other_shares[0], PRODUCT),
        lambda: combine(KEY, PRODUCT, COHORT.shares | {3: COHORT.shares[0]}),
        lambda: verify_opening(other, PRODUCT, OPENING),
    ):
        with pytest.raises(SealingError):
            misuse()
