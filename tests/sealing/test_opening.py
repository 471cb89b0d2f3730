from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from tests.sealing.federation import SITES, Cohort, cohort_of, key_of, plan_of, tampered
from tocsin_sealing import (
    SCALAR_BITS,
    CannotOpen,
    CheckedUpdate,
    InvalidProof,
    Packing,
    Sealer,
    SealingError,
    Total,
    add_points,
    check_update,
    complain,
    give_total,
    open_sum,
    totals_hold,
    verify_complaint,
)
from tocsin_sealing.commitments import ORDER
from tocsin_sealing.plan import SLOT_BITS, interpolate

COHORT = cohort_of()
PLAN = COHORT.plan
SEEDED = PLAN.seeded[0]
FULL = next(holder for holder in PLAN.holders if holder != SEEDED)


def subsets(totals, size):
    return map(dict, combinations(totals.items(), size))


def shifted(total, by, position=0):
    return Total(tuple((s + by * (i == position)) % ORDER for i, s in enumerate(total.scalars)))


@pytest.mark.parametrize("keyholders", range(3, 8))
def test_every_majority_opens_the_sum_and_no_minority_does(keyholders):
    cohort = cohort_of(keyholders)
    plan = cohort.plan
    for some in subsets(cohort.totals, plan.threshold):
        assert open_sum(plan, some, cohort.commitment)[:-1] == cohort.sums
    for some in subsets(cohort.totals, plan.threshold - 1):
        with pytest.raises(CannotOpen):
            open_sum(plan, some, cohort.commitment)
        guess = interpolate([holder + 1 for holder in some], [total.scalars for total in some.values()], 0)
        assert not set(guess) & set(cohort.sums)


@pytest.mark.long
def test_larger_keys_open_the_sum():
    cohort = Cohort(bits=3072, count=21)
    assert open_sum(cohort.plan, cohort.totals, cohort.commitment)[:-1] == cohort.sums


def test_packed_updates_add_up():
    packing = Packing(12, 3)
    values = np.random.default_rng(0).integers(-12, 13, (3, 700))
    plan = plan_of(count=packing.plaintext_count(700, SCALAR_BITS))
    sealed = [
        Sealer().seal(plan, s, packing.pack(row, SCALAR_BITS)) for s, row in zip(SITES, values, strict=True)
    ]
    totals = {holder: COHORT.total(holder, sealed) for holder in (0, 2)}
    scalars = open_sum(plan, totals, add_points(update.commitments[0] for update in sealed))
    assert np.array_equal(packing.read(scalars[:-1], 700, 3, SCALAR_BITS), values.sum(axis=0))


@pytest.mark.parametrize("keyless", range(3))
def test_a_keyholder_with_no_key_gets_no_share_and_stops_nothing(keyless):
    cohort = Cohort(keyless=[keyless])
    assert keyless not in [*cohort.sealed[0].shares, *cohort.plan.seeded]
    assert open_sum(cohort.plan, cohort.totals, cohort.commitment)[:-1] == cohort.sums


def test_nothing_is_sealed_that_could_never_be_opened():
    with pytest.raises(SealingError, match="Only 1 keyholders have a usable key"):
        Sealer().seal(plan_of(keyless=[0, 1]), 1, [0] * PLAN.count)


@pytest.mark.parametrize("keyholders", [3, 5])
def test_every_minority_of_wrong_totals_is_named_and_the_sum_still_opens(keyholders):
    cohort = cohort_of(keyholders)
    for liars in subsets(cohort.totals, keyholders // 2):
        # Two of these errors add up to nothing.
        totals = cohort.totals | {h: shifted(total, (-1) ** i) for i, (h, total) in enumerate(liars.items())}
        assert open_sum(cohort.plan, totals, cohort.commitment)[:-1] == cohort.sums
        verdicts = totals_hold([(holder, total, cohort.sealed) for holder, total in totals.items()])
        assert verdicts == [holder not in liars for holder in totals]


def test_a_wrong_total_in_a_bare_majority_waits_for_another():
    with pytest.raises(CannotOpen):
        open_sum(PLAN, {0: shifted(COHORT.totals[0], 1, PLAN.count), 1: COHORT.totals[1]}, COHORT.commitment)


def test_a_keyholder_totals_only_a_whole_cohort_that_it_has_checked():
    a, b, c = (check_update(update, 0) for update in COHORT.sealed)
    stale = check_update(Sealer().seal(replace(PLAN, round=6), 200, [0] * PLAN.count), 0)
    unproven, another_s = CheckedUpdate(c.sealed, frozenset()), check_update(c.sealed, 1)
    for updates in (
        [],
        [a],
        [a, b],
        [a, b, b],
        [a, b, c, c],
        [a, b, c, stale],
        [a, b, stale],
        [a, b, unproven],
        [a, b, another_s],
    ):
        with pytest.raises(SealingError):
            give_total(COHORT.keys[0], 0, updates)
    for misuse in (
        lambda: give_total(key_of(9), 0, [a, b, c]),
        lambda: complain(COHORT.keys[0], 0, unproven),
    ):
        with pytest.raises(SealingError):
            misuse()
    assert give_total(COHORT.keys[0], 0, [c, a, b]) == COHORT.totals[0]


WRONG_SHARES = {
    "another seed": (SEEDED, lambda plaintexts: [plaintexts[0] + 1]),
    "a huge seed": (SEEDED, lambda _: [PLAN.key(SEEDED).n - 1]),
    "another scalar": (FULL, lambda plaintexts: [plaintexts[0] + 1, *plaintexts[1:]]),
    "another blinding": (FULL, lambda plaintexts: [plaintexts[0], plaintexts[1] + (1 << SLOT_BITS)]),
    "the right scalar, in a slot too full to add to": (
        FULL,
        lambda plaintexts: [
            plaintexts[0] + (2**SLOT_BITS - 1 - plaintexts[0] % 2**SLOT_BITS) // ORDER * ORDER,
            *plaintexts[1:],
        ],
    ),
}


@pytest.mark.parametrize(("holder", "change"), WRONG_SHARES.values(), ids=WRONG_SHARES)
def test_a_wrong_share_is_pinned_on_its_sender_and_the_others_open_the_sum(holder, change):
    sealed, key = [*COHORT.sealed[:2], tampered(PLAN, 200, holder, change)], COHORT.keys[holder]
    totals = {each: COHORT.total(each, sealed) for each in PLAN.holders}
    assert totals.pop(holder) is None
    *partners, complaint = (complain(key, holder, check_update(update, holder)) for update in sealed)
    assert partners == [None, None]
    verify_complaint(holder, sealed[2], complaint)
    open_sum(PLAN, totals, add_points(update.commitments[0] for update in sealed))


def test_a_share_that_reaches_past_its_last_slot_is_wrong():
    update = tampered(
        PLAN, 1, FULL, lambda plaintexts: [plaintexts[0] + (1 << 7 * SLOT_BITS), *plaintexts[1:]]
    )
    verify_complaint(FULL, update, complain(COHORT.keys[FULL], FULL, check_update(update, FULL)))


@pytest.mark.parametrize("holder", [SEEDED, FULL])
def test_no_complaint_convicts_an_honest_site(holder):
    key, update = COHORT.keys[holder], COHORT.sealed[0]
    of_another = complain(
        key, holder, check_update(tampered(PLAN, 1, holder, lambda p: [m + 1 for m in p]), holder)
    )
    first, *rest = roots = tuple(map(key.nth_root, update.shares[holder].ciphertexts))
    n = key.public.n
    for forged in (
        roots,
        of_another.roots,
        (n - first, *rest),
        (first + n, *rest),
        (0, *rest),
        (key.paillier.p, *rest),
        rest,
    ):
        with pytest.raises(InvalidProof):
            verify_complaint(holder, update, replace(of_another, roots=tuple(forged)))


@pytest.mark.parametrize("sites", [3, 128])
def test_whether_a_slot_overflows_depends_on_the_padding_and_not_on_the_share(sites):
    plan = plan_of(count=349, sites=range(sites))
    holder = next(holder for holder in plan.holders if holder not in plan.seeded)
    for scalar in (0, ORDER - 1):
        plaintexts = plan.pad([scalar] * plan.length, holder)
        assert (
            plan.read([sites * plaintext for plaintext in plaintexts], holder)
            == [sites * scalar % ORDER] * 350
        )
        assert not plan.is_oversized(plaintexts, holder) and sites * max(plaintexts) < plan.key(holder).n
        padding = [plaintext % 2**SLOT_BITS // ORDER for plaintext in plaintexts]
        assert len(set(padding)) > 45 and max(padding) > 2**30
