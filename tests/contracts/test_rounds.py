import random

import pytest

from tests.contracts.driver import BETTER, CANDIDATES, CID, HASH, SAME, SUMS, WORSE, Driver, refused
from tocsin_ledger.member.sender import MAX_GAS, Sender
from tocsin_ledger.rules import STEPS, Score, interface
from tocsin_ledger.terms import Ending, Phase, Terms, Verdict, bitmap_of


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0))


@pytest.fixture
def d(deployed):
    with deployed.undone():
        yield deployed


def test_each_phase_ends_as_soon_as_all_have_acted_and_the_best_step_is_recorded(d):
    first = d.reach(Phase.COMMIT)
    assert first.judgement.verdicts == (Verdict.ACCEPTED, Verdict.ACCEPTED)
    assert {posting.blob.cid for posting in first.updates.values()} == {CID}
    d.vote(scores=[WORSE, BETTER] + [WORSE] * (STEPS - 2))
    first = d.history.rounds[1]
    assert (first.ending, first.step, first.model.hash) == (Ending.COMMITTED, 2, CANDIDATES[1])
    assert d.view("latestModel") == [1, CANDIDATES[1]]
    assert d.view("modelOf", 0) == [d.history.first_model.hash]
    assert d.view("moment") == [2, Phase.SUBMIT, d.round.deadline, 0b111111]
    assert [standing[0] for standing in d.view("standings")[0]] == list(d.history.trust.levels)
    assert d.round.parent.hash == CANDIDATES[1]


def test_a_call_for_another_round_or_phase_is_refused(d):
    with refused("WrongMoment"):
        d.call(0, "Rounds", "submit", 0, HASH, CID)
    d.reach(Phase.SUBMIT)
    for act in (d.share, d.score, d.vote, lambda sites: d.each(sites, "postOpening", HASH, CID)):
        with refused("WrongMoment"):
            act([0])
    for number in (0, 2):
        with refused("WrongMoment"):
            d.call(0, "Rounds", "submit", number, HASH, CID)
    d.reach(Phase.COMMIT)
    for act in (d.submit, d.share, d.score):
        with refused("WrongMoment"):
            act([0])
    with refused("WrongMoment"):
        d.admin.call("Rounds", "advance", 1, Phase.SCORE)


@pytest.mark.parametrize(
    ("phase", "action"),
    [(Phase.SUBMIT, "submit"), (Phase.OPEN, "share"), (Phase.SCORE, "score"), (Phase.COMMIT, "vote")],
)
def test_only_those_due_act_and_each_once(d, phase, action):
    d.reach(phase)
    act = getattr(d, action)
    with refused("NotMember"):
        act([d.admin.sender.account])
    with refused("NotDue"):
        act([6])
    act([0])
    with refused("AlreadyActed"):
        act([0])
    with refused("TooEarly"):
        d.advance()


def test_wrong_lengths_are_refused(d):
    d.reach(Phase.SUBMIT)
    with refused("BadCid"):
        d.each([0], "submit", HASH, "b" * 101)
    d.reach(Phase.SCORE)
    with refused("BadLength"):
        d.score([0], scores=[BETTER] * 3)
    with refused("NotWhole"):
        d.score([0], opened=0b100)
    d.reach(Phase.COMMIT)
    with refused("BadLength"):
        d.vote([0], scores=[BETTER])
    with refused("BadLength"):
        d.vote([0], candidates=CANDIDATES[1:])


@pytest.mark.parametrize(
    ("phase", "action"),
    [(Phase.SUBMIT, "submit"), (Phase.OPEN, "share"), (Phase.SCORE, "score"), (Phase.COMMIT, "vote")],
)
def test_half_is_no_quorum_and_the_model_stays(d, phase, action):
    awaited = d.reach(phase).awaited()
    getattr(d, action)(awaited[: len(awaited) // 2])
    d.expire()
    first = d.history.rounds[1]
    assert (first.ending, first.missed, d.history.model.round, d.round.number) == (Ending.NO_QUORUM, 0, 0, 2)


def test_a_cohort_with_a_site_missing_sits_the_round_out(d):
    d.reach(Phase.SUBMIT)
    absent = d.roster(1)[-1]
    d.submit([site for site in range(6) if site != absent])
    d.expire()
    d.share()
    with refused("NotWhole"):
        d.score([0], opened=0b11)
    d.score()
    d.vote()
    first = d.history.rounds[1]
    assert (first.judgement.verdicts, first.missed) == ((Verdict.ACCEPTED, Verdict.SKIPPED), 1 << absent)


def test_with_no_whole_cohort_nothing_is_opened(d):
    d.reach(Phase.SUBMIT)
    d.submit(d.roster(0)[1:] + d.roster(1)[1:])
    d.expire()
    assert d.history.rounds[1].ending is Ending.NO_WHOLE_COHORT


def test_a_claim_counts_only_with_a_majority_of_those_due(d):
    d.reach(Phase.SCORE)
    d.score([0, 1, 2])
    d.score([3, 4], sums=HASH)
    d.score([5], opened=0b01)
    assert d.history.rounds[1].ending is Ending.NO_AGREEMENT

    d.reach(Phase.COMMIT)
    d.vote([0, 1, 2])
    d.vote([3, 4, 5], candidates=CANDIDATES[::-1])
    assert (d.history.rounds[2].ending, d.history.model.round) == (Ending.NO_AGREEMENT, 0)


def test_scores_that_name_other_sums_or_models_are_not_counted(d):
    d.reach(Phase.SCORE)
    d.score([0, 1], scores=[WORSE] * 2, sums=HASH)
    d.score()
    assert (d.round.judgement.sums, set(d.round.judgement.verdicts)) == (SUMS, {Verdict.ACCEPTED})
    d.vote([0, 1], candidates=[HASH] * STEPS)
    d.vote()
    assert d.history.model.hash in CANDIDATES


def test_a_round_inherits_no_agreement_and_no_findings(d):
    d.reach(Phase.SCORE)
    d.score([0], scores=[Score(127, 127)] * 2)
    d.score()
    d.vote()
    settled = d.history.rounds[1].trust_after.levels
    assert settled[0] < d.history.rounds[1].trust_before.levels[0] < settled[1]

    d.reach(Phase.SCORE)
    d.score([0, 1, 2])
    d.score(sums=HASH)
    second = d.history.rounds[2]
    assert (second.ending, second.trust_after.levels) == (Ending.NO_AGREEMENT, settled)


def test_the_gate_keeps_out_what_does_not_improve_validation(d):
    d.reach(Phase.SCORE)
    harmful = d.roster(1)
    d.score(scores=[BETTER, WORSE])
    assert (d.round.judgement.verdicts, d.round.judgement.weights[1]) == (
        (Verdict.ACCEPTED, Verdict.HARMFUL),
        0,
    )
    d.vote(scores=[SAME] + [WORSE] * (STEPS - 1))
    first = d.history.rounds[1]
    assert (first.ending, d.history.model.round) == (Ending.NO_GAIN, 0)
    assert all(first.trust_after.levels[site] < first.trust_before.levels[site] for site in harmful)

    d.reach(Phase.SCORE)
    d.score(scores=[WORSE] * len(d.round.cohorts))
    assert d.history.rounds[2].ending is Ending.NOTHING_ACCEPTED


def test_a_sender_is_blamed_only_by_a_keyholder_majority_and_late_shares_count(d):
    d.reach(Phase.OPEN)
    d.share([0], invalid=bitmap_of([3, 4, 5, 200]))
    d.share([1], invalid=1 << 200, unfetched=1 << 4)
    d.expire()
    assert d.round.phase is Phase.SCORE
    d.share([2], invalid=1 << 3)
    d.score(opened=0)
    first = d.history.rounds[1]
    assert (first.invalid, first.missed) == (1 << 3, 1 << 4)

    # Marks of an earlier round count for nothing in this one.
    d.reach(Phase.OPEN)
    d.share([1], invalid=1 << 5)
    d.expire()
    assert d.history.rounds[2].invalid == 0


def test_hints_come_from_members_once_each(d):
    d.reach(Phase.OPEN)
    d.each([6, 0], "postOpening", HASH, CID)
    with refused("AlreadyActed"):
        d.each([6], "postOpening", HASH, CID)
    with refused("NotMember"):
        d.admin.call("Rounds", "postOpening", 1, HASH, CID)
    d.reach(Phase.COMMIT)
    d.vote()
    d.call(6, "Rounds", "postCheckpoint", 1, CID)
    with refused("AlreadyActed"):
        d.call(6, "Rounds", "postCheckpoint", 1, CID)
    with refused("NotLatestModel"):
        d.call(0, "Rounds", "postCheckpoint", 2, CID)
    assert [posting.member for posting in d.history.model.checkpoints] == [6]


def test_bytes_that_are_not_text_in_a_cid_stop_no_reader(d):
    d.reach(Phase.SUBMIT)
    data = interface("Rounds").encode_call("submit", 1, HASH, "QQQQ").replace(b"QQQQ", b"\xff\xfe\0\n")
    Sender(d.admin.chain, d.accounts[0]).send(d.admin.addresses.rounds, data)
    assert d.round.updates[0].blob.cid == "\ufffd\ufffd\0\n"


def test_rounds_keep_their_interval_and_stop_at_the_last(anvil, devnet, d):
    d = Driver.deploy(anvil, devnet, Terms(3, 100, 1000, 2), sites=3)
    d.reach(Phase.SUBMIT)
    d.expire()
    with refused("TooEarly"):
        d.advance()
    d.wait(900)
    d.advance()
    d.expire()
    d.wait(1000)
    with refused("CannotStart"):
        d.advance()
    assert d.history.finished


@pytest.mark.parametrize(
    "terms", [Terms(2, 100, 0, 0), Terms(0, 100, 0, 0), Terms(9, 100, 0, 0), Terms(3, 0, 0, 0)]
)
def test_bad_terms_are_refused(anvil, devnet, d, terms):
    with refused("BadTerms"):
        Driver.deploy(anvil, devnet, terms, sites=3)


@pytest.mark.long
@pytest.mark.parametrize(("sites", "cohort_size"), [(127, 3), (100, 1)])
def test_every_transaction_fits_in_a_large_federation(anvil, devnet, d, sites, cohort_size):
    d = Driver.deploy(anvil, devnet, Terms(cohort_size, 10_000, 0, 0), sites=sites, keyholders=7)
    draw, receipts = random.Random(0), [d.advance()]
    for others in ([WORSE, BETTER], [WORSE]):
        receipts += d.submit() + d.share()
        scores = [BETTER] + [draw.choice(others) for _ in d.round.cohorts[1:]]
        receipts += d.score(scores=scores) + d.vote()
    gas = [int(receipt["gasUsed"], 16) for receipt in receipts]
    print(f"{max(gas):,} gas at most, and {sum(gas) // (2 * sites):,} a site a round")
    assert d.history.model.round == 2
    assert max(gas) < MAX_GAS
