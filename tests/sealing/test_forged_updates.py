"""A site tries to send what it does not know: a partner's ciphertexts, or a commitment that cancels a partner's."""

import random
from dataclasses import replace

import pytest

from tests.sealing.federation import cohort_of, key_of
from tocsin_sealing import (
    InvalidProof,
    Malformed,
    SealedUpdate,
    Sealer,
    SealingError,
    check_update,
    check_updates,
)
from tocsin_sealing.commitments import FIELD, ORDER, commit, weighted_sum
from tocsin_sealing.masks import Mask
from tocsin_sealing.stock import Stock

COHORT = cohort_of()
PLAN, (VICTIM, PARTNER, OWN) = COHORT.plan, COHORT.sealed
HOLDER = next(holder for holder in PLAN.holders if holder not in PLAN.seeded)
KEY = PLAN.key(HOLDER)
ZEROS = {holder: [0] * PLAN.ciphertext_count(holder) for holder in PLAN.holders}


def proven_for(update):
    return check_updates([update], PLAN.holders)[0].holders


def with_share(update, **changes):
    return replace(update, shares={**update.shares, HOLDER: replace(update.shares[HOLDER], **changes)})


def test_phe_decrypts_the_ciphertexts_to_the_share_that_was_committed_to():
    for holder, share in OWN.shares.items():
        plaintexts = list(map(COHORT.keys[holder].paillier.raw_decrypt, share.ciphertexts))
        assert commit(PLAN.read(plaintexts, holder)) == PLAN.commitment_from(OWN.commitments, holder)


def test_a_copied_update_fails():
    assert proven_for(VICTIM) == {0, 1, 2}
    assert not proven_for(replace(VICTIM, sender=200))


@pytest.mark.parametrize(
    "change",
    [
        {"chain_id": 1},
        {"contract": bytes(20)},
        {"round": 8},
        {"parent": bytes(32)},
        {"roster": PLAN.roster | 1},
        {"keys": (*PLAN.keys[:2], key_of(9).public)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_replayed_update_fails(change):
    with pytest.raises(SealingError):
        check_update(SealedUpdate.from_bytes(replace(PLAN, **change), 1, VICTIM.to_bytes()), 0)


@pytest.mark.parametrize("power", [1, -1])
@pytest.mark.parametrize("position", [0, 1])
def test_a_partners_ciphertext_cannot_be_built_in_even_with_fresh_proofs(power, position):
    sealer = Sealer()
    masks = [sealer._stock(KEY).take() for _ in ZEROS[HOLDER]]
    stolen = pow(VICTIM.shares[HOLDER].ciphertexts[position], power, KEY.n_squared)
    masks[position] = Mask(masks[position].exponent, masks[position].value * stolen)
    sealer._masks[KEY] = Stock(iter(masks).__next__)
    forged = sealer.encrypt(PLAN, 200, [0] * PLAN.length, (commit([]),) * 2, ZEROS)
    assert proven_for(forged) == set(PLAN.holders) - {HOLDER}
    with pytest.raises(InvalidProof):
        check_update(forged, HOLDER)


def test_a_commitment_that_cancels_the_partners_fails_for_every_keyholder():
    wanted = [7] * PLAN.length
    rogue = weighted_sum([commit(wanted), VICTIM.commitments[0], PARTNER.commitments[0]], [1, -1, -1])
    assert proven_for(Sealer().encrypt(PLAN, 200, wanted, (commit(wanted), rogue), ZEROS)) == {0, 1, 2}
    assert not proven_for(Sealer().encrypt(PLAN, 200, wanted, (rogue, commit(wanted)), ZEROS))


def test_checking_a_round_at_once_singles_out_exactly_the_bad_updates():
    def shifted(update, by):
        return replace(update, responses=((update.responses[0] + by) % ORDER, *update.responses[1:]))

    checked = check_updates(
        [shifted(VICTIM, 1), PARTNER, shifted(OWN, -1), with_share(OWN, response=0)], [HOLDER]
    )
    assert [bool(update.holders) for update in checked] == [False, True, False, False]


def test_every_field_of_an_update_is_covered_by_a_proof():
    data, rng = OWN.to_bytes(), random.Random(0)
    for i in [*range(5), *range(5, len(data), 16)]:
        try:
            damaged = SealedUpdate.from_bytes(
                PLAN, 200, data[:i] + bytes([data[i] ^ 1 << rng.randrange(8)]) + data[i + 1 :]
            )
        except Malformed:
            continue
        assert proven_for(damaged) != {0, 1, 2}


def test_every_number_must_be_in_range():
    x, y = OWN.nonce
    for number in (0, KEY.n, KEY.n_squared + 1, COHORT.keys[HOLDER].paillier.p):
        with pytest.raises(Malformed):
            with_share(OWN, ciphertexts=(2, number))
    for change in (
        {"nonce": (x, y + 1)},
        {"nonce": (x + FIELD, y)},
        {"commitments": (OWN.commitments[0], (0, 1))},
        {"commitments": OWN.commitments[:1]},
        {"responses": (OWN.responses[0] + ORDER, *OWN.responses[1:])},
    ):
        with pytest.raises(Malformed):
            replace(OWN, **change)


@pytest.mark.parametrize(
    "change",
    [{"contract": b""}, {"parent": b""}, {"round": -1}, {"roster": 0}, {"roster": 2**129 - 1}, {"keys": ()}],
)
def test_an_impossible_plan_is_refused(change):
    with pytest.raises(SealingError):
        replace(PLAN, **change)
