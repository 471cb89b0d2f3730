"""The checks of a version 1 round, on numbers that `phe` and a whole private key make. Fixtures hold real rounds."""

from dataclasses import replace

import pytest

from tests.sealing.federation import key_of
from tocsin_sealing import CannotOpen, InvalidProof, Malformed
from tocsin_sealing.v1 import (
    Context,
    DecryptionShare,
    Opening,
    SealedUpdate,
    ThresholdKey,
    check_updates,
    combine,
    multiply,
    verify_opening,
)
from tocsin_sealing.v1.updates import derive_challenges

PRIVATE = key_of(0)
KEY, ENCRYPT = ThresholdKey(PRIVATE.public.n, 3), PRIVATE.paillier.public_key.raw_encrypt
N = KEY.n
CONTEXTS = [Context(1, bytes(20), 1, bytes(32), 0b11, sender) for sender in (0, 1)]


def sealed(plaintext, context):
    ciphertexts, commitment = (ENCRYPT(plaintext, r_value=3),), ENCRYPT(5, r_value=7)
    (coefficient,), challenge = derive_challenges(KEY, context, ciphertexts, commitment)
    e = coefficient * challenge
    return SealedUpdate(KEY, ciphertexts, commitment, (5 + e * plaintext) % N, 7 * pow(3, e, N) % N)


UPDATES = [sealed(20, CONTEXTS[0]), sealed(22, CONTEXTS[1])]
PRODUCT = multiply(KEY, UPDATES)
# The product's randomness is 9, so these are its shares under the polynomial Δd + x.
SHARES = {
    h: DecryptionShare(KEY, (9**KEY.delta * pow(PRODUCT.ciphertexts[0], h + 1, N) % N,)) for h in range(3)
}


def test_a_proof_holds_only_for_its_own_update_and_place():
    mauled = replace(UPDATES[0], ciphertexts=PRODUCT.ciphertexts)
    claims = [(UPDATES[0], CONTEXTS[0]), (UPDATES[0], CONTEXTS[1]), (mauled, CONTEXTS[0])]
    assert list(map(bool, check_updates(KEY, claims))) == [True, False, False]


def test_a_majority_of_right_shares_opens_the_sum_and_names_a_wrong_one():
    wrong = DecryptionShare(KEY, (2,))
    for shares, liars in ((SHARES, []), (SHARES | {0: wrong}, [0])):
        opening, named = combine(KEY, PRODUCT, shares)
        assert (opening.plaintexts, named) == ((42,), liars)
    for shares in ({0: SHARES[0]}, {0: wrong, 1: SHARES[1]}):
        with pytest.raises(CannotOpen):
            combine(KEY, PRODUCT, shares)


def test_only_the_true_plaintext_verifies_under_either_sign_of_its_witness():
    opening, _ = combine(KEY, PRODUCT, SHARES)
    verify_opening(KEY, PRODUCT, replace(opening, witnesses=(N - opening.witnesses[0],)))
    with pytest.raises(InvalidProof):
        verify_opening(KEY, PRODUCT, replace(opening, plaintexts=(43,)))
    for plaintext, witness in ((42 + N, opening.witnesses[0]), (0, 0), (0, PRIVATE.paillier.p)):
        with pytest.raises(Malformed):
            Opening(KEY, (plaintext,), (witness,))
