"""The contract opens only the sums of what sites committed to, and no one member can hold one back."""

import pytest

from tests.contracts.driver import CID, HASH, Driver, refused
from tocsin_ledger import rules
from tocsin_ledger.terms import Ending, Phase, Terms
from tocsin_sealing.commitments import FIELD, ORDER, add_points, commit, generator, weighted_sum


@pytest.fixture
def shared(d):
    d.reach(Phase.OPEN)
    d.share()
    return d


def test_a_commitment_must_be_a_point_of_the_curve(d):
    d.reach(Phase.SUBMIT)
    x, y = generator(0)
    for point in [(x, y + 1), (x + FIELD, y), (x, y + FIELD), (0, 1)]:
        with refused("BadCommitment"):
            d.each([0], "submit", HASH, CID, point)


def test_no_change_to_a_sum_passes(shared):
    true = shared.sums([0, 1])
    first, second = true.values()
    changed = [
        *({0: first, 1: [*second[:i], second[i] + 1, *second[i + 1 :]]} for i in range(len(second))),
        {0: [first[0] + 1, *first[1:]], 1: [second[0] - 1, *second[1:]]},  # errors that cancel in a plain sum
        {0: [first[0] + ORDER, *first[1:]], 1: second},  # the same commitment, and other digits
        {0: second, 1: first},
        {0: first[:-1]},
        {0: [*first, 0]},
    ]
    for sums in changed:
        with refused("WrongSums"):
            shared.open(sums=sums)
    shared.open()
    assert {cohort: opened.scalars for cohort, opened in shared.round.sums.items()} == true


def test_a_sum_is_checked_against_all_the_commitments_that_were_submitted(shared):
    *partners, last = shared.roster(0)
    true, other = shared.round.commitments, shared.vector(shared.roster(1)[0])
    for vector, commitments in [
        (other, true | {last: commit(other)}),
        ([0] * len(other), {site: point for site, point in true.items() if site != last}),
    ]:
        total = [sum(column) % ORDER for column in zip(vector, *map(shared.vector, partners), strict=True)]
        with refused("WrongSums"):
            shared.open(sums={0: total}, commitments=commitments)


def test_a_site_cannot_open_a_sum_of_its_choice_by_cancelling_its_partners(d):
    d.reach(Phase.SUBMIT)
    *partners, rogue = d.roster(0)
    d.submit([site for site in range(6) if site != rogue])
    theirs = add_points(d.round.updates[site].commitment for site in partners)
    chosen = d.vector(rogue)
    d.each([rogue], "submit", HASH, CID, weighted_sum([commit(chosen), theirs], [1, -1]))
    d.share([0])
    with refused("NotVouched"):
        d.open(sums={0: chosen}, who=rogue)
    d.share([1, 2], invalid=1 << rogue)
    with refused("NotVouched"):
        d.open(sums={0: chosen}, who=rogue)


def test_nobody_holds_a_cohort_back_or_spoils_a_call_by_opening_a_part_first(shared):
    shared.open([1], who=0)
    assert (shared.round.phase, shared.round.opened) == (Phase.OPEN, 0b10)
    with refused("AlreadyOpen"):
        shared.open([1])
    with refused("NotMember"):
        shared.open([0], who=shared.stranger())
    with refused("NotVouched"):
        shared.open(sums={2: shared.sums([0])[0]})
    shared.open([0, 1])
    assert shared.round.phase is Phase.SCORE
    assert {cohort: opened.member for cohort, opened in shared.round.sums.items()} == {1: 0, 0: 6}


def test_scoring_waits_for_a_cohort_only_while_it_can_still_open(d):
    d.reach(Phase.OPEN)
    mark = 1 << d.roster(1)[0]
    d.share([0], unfetched=mark)
    d.share([1])
    d.open()
    assert (d.round.phase, d.round.awaited_cohorts()) == (Phase.OPEN, [0, 1])
    d.share([2], unfetched=mark)
    assert (d.round.phase, d.round.opened) == (Phase.SCORE, 0b01)


def test_a_cohort_that_a_minority_has_marked_invalid_waits_for_the_others_to_second_that(d):
    d.reach(Phase.OPEN)
    mark, other = (1 << site for site in d.roster(1)[:2])
    with refused("NotDue"):
        d.each([1], "second", mark)
    d.share([0], invalid=mark)
    d.share([1])
    d.share([2], unfetched=other)
    d.open()
    assert d.round.phase is Phase.OPEN
    with refused("AlreadyActed"):
        d.each([0], "second", mark)
    with refused("NotDue"):
        d.each([3], "second", mark)
    d.each([0], "second", other)
    assert d.round.phase is Phase.OPEN
    d.each([1], "second", mark)
    with refused("WrongMoment"):
        d.each([2], "second", mark)
    ended = d.commit()
    assert (ended.opened, ended.invalid, ended.missed) == (0b01, mark, other)


def test_one_keyholder_cannot_take_a_cohort_back_from_the_others(shared):
    shared.each([0], "second", 0b111111)
    shared.open()
    assert (shared.commit().opened, shared.history.rounds[1].invalid) == (0b11, 0)


def test_at_the_deadline_scoring_goes_on_with_what_is_open(shared):
    shared.open([1])
    shared.expire()
    assert shared.commit().judgement.opened == 0b10


def test_a_round_in_which_nothing_can_open_ends_at_once(d):
    d.reach(Phase.OPEN)
    d.share([0, 1], unfetched=0b111111)
    assert (d.history.rounds[1].ending, d.history.opened_rosters) == (Ending.NOTHING_OPENED, set())


def test_generators_past_the_stored_ones_are_derived_alike(anvil, devnet, d):
    d = Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=3, weights=10_400)
    assert len(d.reach(Phase.SCORE).sums[0].scalars) > 256


def test_long_sums_are_opened_in_several_calls():
    sums = {cohort: [cohort] * 700 for cohort in range(5)}
    calls = rules.opening_calls(7, sums, {})
    assert [(number, cohorts) for number, cohorts, *_ in calls] == [(7, 0b11), (7, 0b1100), (7, 0b10000)]
    assert calls[1][2] == (2).to_bytes(32) * 700 + (3).to_bytes(32) * 700
