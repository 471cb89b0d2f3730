"""Site 4 wants site 1's plaintexts in the sum under its own name."""

import math
from dataclasses import replace
from itertools import product

import pytest

from tests.sealing.federation import SITES, cohort_of, context_of
from tocsin_sealing import InvalidProof, Malformed, SealedUpdate, SealingError, check_update, check_updates
from tocsin_sealing.updates import derive_challenges

COHORT = cohort_of()
KEY, VICTIM, OWN = COHORT.key, COHORT.sealed[0], COHORT.sealed[1]
N, N2 = KEY.n, KEY.n_squared
FORGER = context_of(4)


def encrypt(plaintext, root):
    return KEY.paillier.raw_encrypt(plaintext, r_value=root)


def fold(ciphertexts, coefficients):
    return math.prod(pow(c, e, N2) for c, e in zip(ciphertexts, coefficients, strict=True)) % N2


def equation_holds(update, coefficients, challenge):
    expected = update.commitment * pow(fold(update.ciphertexts, coefficients), challenge, N2) % N2
    return encrypt(update.plaintext_response, update.root_response) == expected


def test_a_prover_written_on_phe_is_accepted():
    plaintexts, roots = (10, 20), (3, 5)
    ciphertexts, commitment = tuple(map(encrypt, plaintexts, roots)), encrypt(7, 11)
    (a, b), challenge = derive_challenges(KEY, FORGER, ciphertexts, commitment)
    responses = (7 + challenge * (10 * a + 20 * b)) % N, 11 * pow(fold(roots, (a, b)), challenge, N) % N
    update = SealedUpdate(KEY, ciphertexts, commitment, *responses)
    assert check_update(KEY, update, FORGER).context == FORGER


@pytest.mark.parametrize(
    "change",
    [
        {"sender": 4},
        {"chain_id": 1},
        {"contract": bytes(20)},
        {"round": 8},
        {"parent": bytes(32)},
        {"roster": 0b1110},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_copied_or_replayed_update_fails(change):
    with pytest.raises(InvalidProof):
        check_update(KEY, VICTIM, replace(context_of(1), **change))


def test_the_proof_is_tied_to_the_key():
    other = replace(KEY, keyholders=5)
    with pytest.raises(InvalidProof):
        check_update(other, replace(VICTIM, key=other), context_of(1))
    with pytest.raises(SealingError, match="another key"):
        check_update(other, VICTIM, context_of(1))


@pytest.mark.parametrize(
    "maul",
    [
        lambda c: c * (1 + N) % N2,
        lambda c: pow(c, -1, N2),
        lambda c: c * encrypt(0, 3) % N2,
        lambda c: N2 - c,
    ],
    ids=["shifted", "inverted", "masked again", "negated"],
)
def test_mauled_ciphertexts_fail_under_either_sites_proof(maul):
    ciphertexts = tuple(map(maul, VICTIM.ciphertexts))
    for proof in (VICTIM, OWN):
        for context in (FORGER, context_of(1)):
            with pytest.raises(InvalidProof):
                check_update(KEY, replace(proof, ciphertexts=ciphertexts), context)


def test_shifting_the_response_along_with_the_ciphertexts_fails():
    coefficients, challenge = derive_challenges(KEY, context_of(1), VICTIM.ciphertexts, VICTIM.commitment)
    forged = replace(
        VICTIM,
        ciphertexts=tuple(c * (1 + N) % N2 for c in VICTIM.ciphertexts),
        plaintext_response=(VICTIM.plaintext_response + challenge * sum(coefficients)) % N,
    )
    assert equation_holds(forged, coefficients, challenge)
    with pytest.raises(InvalidProof):
        check_update(KEY, forged, context_of(1))


@pytest.mark.parametrize("position", range(4))
def test_a_stolen_ciphertext_cannot_be_cancelled_out_of_the_fold(position):
    """This works as soon as the coefficients do not depend on the ciphertext at `position`."""
    ciphertexts, commitment = [1] * 4, encrypt(7, 11)
    ciphertexts[position - 1] = pow(VICTIM.ciphertexts[0], -1, N2)
    coefficients, _ = derive_challenges(KEY, FORGER, tuple(ciphertexts), commitment)
    ciphertexts[position] = VICTIM.ciphertexts[0]
    assert derive_challenges(KEY, FORGER, tuple(ciphertexts), commitment)[0] != coefficients

    ciphertexts[position] = pow(ciphertexts[position], coefficients[position - 1], N2)
    ciphertexts[position - 1] = pow(ciphertexts[position - 1], coefficients[position], N2)
    forged = SealedUpdate(KEY, tuple(ciphertexts), commitment, 7, 11)
    assert equation_holds(forged, coefficients, challenge=12345)
    with pytest.raises(InvalidProof):
        check_update(KEY, forged, FORGER)


def test_checking_a_round_at_once_singles_out_exactly_the_bad_updates():
    assert check_updates(KEY, []) == []
    for errors in product((0, 1, -1), repeat=3):
        updates = [
            (replace(sealed, plaintext_response=sealed.plaintext_response + error), context_of(site))
            for sealed, site, error in zip(COHORT.sealed, SITES, errors, strict=True)
        ]
        expected = [None if error else checked for checked, error in zip(COHORT.checked, errors, strict=True)]
        assert check_updates(KEY, updates) == expected


def test_a_flipped_response_passes_every_time_so_keyholders_cannot_be_split():
    flipped = replace(OWN, root_response=N - OWN.root_response), FORGER
    for _ in range(20):
        assert None not in check_updates(KEY, [flipped]) + check_updates(
            KEY, [flipped, (VICTIM, context_of(1))]
        )


def test_a_commitment_chosen_after_the_challenge_fails():
    coefficients, challenge = derive_challenges(KEY, FORGER, VICTIM.ciphertexts, 1)
    commitment = encrypt(7, 11) * pow(fold(VICTIM.ciphertexts, coefficients), -challenge, N2) % N2
    forged = SealedUpdate(KEY, VICTIM.ciphertexts, commitment, 7, 11)
    assert equation_holds(forged, coefficients, challenge)
    with pytest.raises(InvalidProof):
        check_update(KEY, forged, FORGER)


@pytest.mark.parametrize("zero", [0, N], ids=["0", "n"])
def test_zeros_which_satisfy_any_equation_are_refused(zero):
    with pytest.raises(Malformed):
        SealedUpdate(KEY, VICTIM.ciphertexts, zero * N, 1, zero)
    with pytest.raises(Malformed):
        SealedUpdate(KEY, (*VICTIM.ciphertexts[1:], zero), 1, 1, zero)


@pytest.mark.parametrize("name", ["ciphertexts", "commitment", "plaintext_response", "root_response"])
def test_every_number_must_be_a_reduced_unit(name):
    modulus = N if name.endswith("response") else N2
    for number in (0, -1, COHORT.private.p, modulus, modulus + 1):
        with pytest.raises(Malformed):
            replace(VICTIM, **{name: (1, number) if name == "ciphertexts" else number})


@pytest.mark.parametrize(
    "change",
    [
        {"sender": 2},
        {"sender": -1},
        {"round": -1},
        {"roster": 2**256 + 2},
        {"parent": b""},
        {"contract": b""},
    ],
)
def test_an_impossible_context_is_refused(change):
    with pytest.raises(SealingError):
        replace(context_of(1), **change)
