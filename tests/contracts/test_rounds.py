import pytest

from tests.contracts.driver import BETTER, CID, FALSE_MODELS, HASH, SALT, WORSE, Driver, refused
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.rules import STEPS, Score, interface
from tocsin_ledger.rules.v2.verifier import Recipe
from tocsin_ledger.terms import Ending, Phase, Terms, Verdict, bitmap_of
from tocsin_sealing.commitments import IDENTITY

STAGES = [
    (Phase.SUBMIT, "submit"),
    (Phase.OPEN, "share"),
    *((phase, action) for phase in (Phase.SCORE, Phase.COMMIT) for action in ("pledge", "reveal")),
]


def reach(d, phase, action):
    d.reach(phase)
    if action == "reveal":
        d.pledge()
    return getattr(d, action)


def test_each_stage_ends_as_soon_as_all_have_acted_and_the_best_step_is_recorded(d):
    first, candidates = d.reach(Phase.COMMIT), d.candidates()
    assert first.judgement.verdicts == (Verdict.ACCEPTED, Verdict.ACCEPTED)
    assert {posting.blob.cid for posting in first.updates.values()} == {CID}
    d.say([BETTER, Score(-20, -20)] + [WORSE] * (STEPS - 2))
    first = d.history.rounds[1]
    assert (first.ending, first.step, first.model.hash) == (Ending.COMMITTED, 2, candidates[1])
    assert d.view("latestModel") == [1, candidates[1]]
    assert d.view("moment") == [2, Phase.SUBMIT, d.round.deadline, 0b111111]
    assert d.view("standings") == [d.history.trust.packed]
    assert d.round.parent.hash == candidates[1]


def test_a_call_for_another_round_or_stage_is_refused(d):
    with refused("WrongMoment"):
        d.call(0, "Rounds", "submit", 0, HASH, CID, IDENTITY)
    d.reach(Phase.SUBMIT)
    for act in (d.share, d.pledge, d.reveal, d.open):
        with refused("WrongMoment"):
            act([0])
    for number in (0, 2):
        with refused("WrongMoment"):
            d.call(0, "Rounds", "submit", number, HASH, CID, IDENTITY)
    d.reach(Phase.COMMIT)
    for act in (
        d.submit,
        d.share,
        d.open,
        d.reveal,
        lambda sites: d.each(sites, "pledge", Phase.SCORE, HASH),
    ):
        with refused("WrongMoment"):
            act([0])
    with refused("WrongMoment"):
        d.admin.call("Rounds", "advance", 1, Phase.SCORE)


@pytest.mark.parametrize(("phase", "action"), STAGES)
def test_only_those_due_act_and_each_once(d, phase, action):
    act = reach(d, phase, action)
    with refused("NotMember"):
        act([d.admin.sender.account])
    with refused("NotDue"):
        act([6])
    assert (d.round.is_due(0), d.round.is_due(6)) == (True, False)
    act([0])
    assert not d.round.is_due(0)
    assert bitmap_of(d.round.awaited()) == d.view("moment")[3]
    with refused("AlreadyActed"):
        act([0])
    with refused("TooEarly"):
        d.advance()


def test_wrong_lengths_are_refused(d):
    d.reach(Phase.SUBMIT)
    with refused("BadCid"):
        d.each([0], "submit", HASH, "b" * 101, IDENTITY)
    reach(d, Phase.SCORE, "reveal")
    with refused("BadLength"):
        d.reveal([0], [BETTER] * 3)
    d.reveal()
    d.pledge()
    with refused("BadLength"):
        d.reveal([0], [BETTER])
    with refused("BadLength"):
        d.reveal([0], candidates=FALSE_MODELS[1:])


@pytest.mark.parametrize(("phase", "action"), STAGES[1:])
def test_half_is_no_quorum_and_the_model_stays_and_nobody_is_blamed(d, phase, action):
    act = reach(d, phase, action)
    awaited = d.round.awaited()
    act(awaited[: len(awaited) // 2])
    d.expire()
    first = d.history.rounds[1]
    assert (first.ending, d.history.model.round, d.round.number) == (Ending.NO_QUORUM, 0, 2)
    assert (first.missed, first.faulty) == (0, 0)


def test_a_cohort_with_a_site_missing_sits_out_and_that_site_is_not_awaited_again(d):
    d.reach(Phase.SUBMIT)
    absent = max(range(6), key=lambda site: (site > 2, d.round.cohort_of(site)))
    broken = d.round.cohort_of(absent)
    d.submit([site for site in range(6) if site != absent])
    d.expire()
    d.share()
    with refused("NotVouched"):
        d.open([0, 1])
    d.open()
    for _ in (Phase.SCORE, Phase.COMMIT):
        assert absent not in d.round.awaited()
        assert d.round.is_due(absent)
        d.say()
    first = d.history.rounds[1]
    assert (first.ending, first.missed) == (Ending.COMMITTED, 1 << absent)
    assert first.judgement.verdicts[broken] is Verdict.SKIPPED


def test_one_whole_cohort_goes_on_and_waits_for_the_silent_only_until_there_is_a_quorum(d):
    d.reach(Phase.SUBMIT)
    whole, late = d.roster(0), d.roster(1)[0]
    d.submit(whole)
    d.expire()
    d.reach(Phase.SCORE)
    d.pledge()
    assert (d.round.revealing, d.round.awaited()) == (False, [])
    d.pledge([late])
    assert (d.round.revealing, d.round.awaited()) == (True, sorted([*whole, late]))
    d.reveal()
    assert d.commit().ending is Ending.COMMITTED


def test_with_no_whole_cohort_nothing_is_opened(d):
    d.reach(Phase.SUBMIT)
    d.submit(d.roster(0)[1:] + d.roster(1)[1:])
    d.expire()
    assert d.history.rounds[1].ending is Ending.NO_WHOLE_COHORT


@pytest.mark.parametrize("phase", [Phase.SCORE, Phase.COMMIT])
def test_a_scorer_can_reveal_only_what_it_pledged_itself_and_pays_for_withholding(d, phase):
    d.reach(phase)
    d.pledge([0])
    d.each([1], "pledge", phase, d.round.pledges[phase][0])
    d.pledge()
    d.reveal([0])
    with refused("BrokenPledge"):
        d.reveal([1])
    with refused("BrokenPledge"):
        d.reveal([2], [WORSE] * (2 if phase is Phase.SCORE else STEPS))
    if phase is Phase.COMMIT:
        with refused("BrokenPledge"):
            d.reveal([2], candidates=FALSE_MODELS)
    d.reveal([2, 3, 4, 5])
    d.expire()
    if phase is Phase.SCORE:
        assert not d.round.is_due(1)
        with refused("NotDue"):
            d.pledge([1])
        d.say()
    first = d.history.rounds[1]
    assert (first.ending, first.faulty) == (Ending.COMMITTED, 0b10)
    assert first.trust_after.levels[1] < first.trust_before.levels[1] <= first.trust_after.levels[0]
    assert d.commit().faulty == 0


def test_a_scorer_that_did_not_pledge_cannot_reveal_an_older_pledge(d):
    d.reach(Phase.COMMIT)
    d.pledge(range(5))
    d.expire()
    with refused("NotDue"):
        d.each([5], "vote", SALT, d.candidates(), d.said()[0])
    d.reveal()
    assert d.history.rounds[1].faulty == 0


def test_models_count_only_with_a_majority_of_the_scorers_in_the_same_round(d):
    d.reach(Phase.COMMIT)
    d.say(others=dict.fromkeys([0, 1], ([WORSE] * STEPS, FALSE_MODELS)))
    agreed = d.history.rounds[1].ballots[5].candidates
    assert d.history.model.hash in agreed

    assert Recipe.from_bytes(d.history.model.recipe).backers == 0b111100

    d.reach(Phase.COMMIT)
    d.say(others=dict.fromkeys([0, 1, 2], (None, agreed)))
    assert (d.history.rounds[2].ending, d.history.model.round) == (Ending.NO_AGREEMENT, 1)


def test_a_majority_is_found_in_whatever_order_ballots_come(d):
    d.reach(Phase.COMMIT)
    liars = {0: FALSE_MODELS, 1: FALSE_MODELS[::-1]}
    for site in range(6):
        d.pledge([site], candidates=liars.get(site))
    for order in ([0, 2, 3, 4, 5, 1], [2, 0, 1, 3, 4, 5], [1, 2, 3, 4, 0, 5]):
        with d.undone():
            for site in order:
                d.reveal([site], candidates=liars.get(site))
            assert Recipe.from_bytes(d.history.model.recipe).backers == 0b111100
            d.replay()


def test_the_gate_keeps_out_what_does_not_improve_validation(d):
    d.reach(Phase.SCORE)
    harmful = d.roster(1)
    d.say([BETTER, WORSE])
    assert (d.round.judgement.verdicts, d.round.judgement.weights[1]) == (
        (Verdict.ACCEPTED, Verdict.HARMFUL),
        0,
    )
    d.say([WORSE] * STEPS)
    first = d.history.rounds[1]
    assert (first.ending, d.history.model.round) == (Ending.NO_GAIN, 0)
    assert all(first.trust_after.levels[site] < first.trust_before.levels[site] for site in harmful)

    # A round that is never judged inherits no verdicts.
    d.expire()
    second = d.history.rounds[2]
    assert all(second.trust_after.levels[site] >= second.trust_before.levels[site] for site in harmful)

    d.reach(Phase.SCORE)
    d.say([WORSE] * len(d.round.cohorts))
    assert d.history.rounds[3].ending is Ending.NOTHING_ACCEPTED


def test_a_sender_is_blamed_only_by_a_keyholder_majority_and_late_marks_count(d):
    d.reach(Phase.OPEN)
    invalid, lost, slandered = d.roster(1)
    d.share([0], invalid=bitmap_of([invalid, lost, slandered, 200]))
    d.share([1], invalid=1 << 200, unfetched=1 << lost)
    d.open()
    d.expire()
    assert d.round.phase is Phase.SCORE
    d.share([2], invalid=1 << invalid)
    first = d.commit()
    assert (first.invalid, first.missed) == (1 << invalid, 1 << lost)

    # Marks of an earlier round count for nothing in this one.
    d.reach(Phase.OPEN)
    d.share([1], invalid=1 << slandered)
    d.expire()
    assert d.history.rounds[2].invalid == 0


def test_checkpoints_come_from_members_once_each(d):
    d.commit()
    d.call(6, "Rounds", "postCheckpoint", 1, CID)
    with refused("AlreadyActed"):
        d.call(6, "Rounds", "postCheckpoint", 1, CID)
    with refused("NotMember"):
        d.admin.call("Rounds", "postCheckpoint", 1, CID)
    with refused("NotLatestModel"):
        d.call(0, "Rounds", "postCheckpoint", 2, CID)
    assert [posting.member for posting in d.history.model.checkpoints] == [6]


def test_bytes_that_are_not_text_and_odd_padding_stop_no_reader(d):
    d.reach(Phase.SUBMIT)
    data = interface("Rounds").encode_call("submit", 1, HASH, "QQQQ", IDENTITY)
    for site, odd in enumerate([data.replace(b"QQQQ", b"\xff\xfe\0\n"), data.replace(b"QQQQ\0", b"QQQQ\1")]):
        Sender(d.admin.chain, d.accounts[site]).send(d.admin.addresses.rounds, odd)
    assert [posting.blob.cid for posting in d.round.updates.values()] == ["\ufffd\ufffd\0\n", "QQQQ"]
    assert [(rule, member) for rule, _, member in d.replay()] == [("calldata", 1)]


def test_an_account_that_has_delegated_to_a_contract_cannot_act(d):
    d.reach(Phase.OPEN)
    delegation = "0xef0100" + "11" * 20
    calls = [
        (d.accounts[0], "Rounds", "share", 1, HASH, CID, 0, 0),
        (d.accounts[0], "Members", "rest", True),
        (d.admin.sender.account, "Members", "withdraw", 0),
    ]
    for account, *call in calls:
        with d.undone(), refused("AccountHasCode"):
            d.admin.chain.request("anvil_setCode", account.address, delegation)
            d.call(account, *call)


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
    d.replay()


@pytest.mark.parametrize(
    "terms", [Terms(2, 100, 0, 0), Terms(0, 100, 0, 0), Terms(9, 100, 0, 0), Terms(3, 0, 0, 0)]
)
def test_bad_terms_are_refused(anvil, devnet, d, terms):
    with refused("BadTerms"):
        Driver.deploy(anvil, devnet, terms, sites=3)
