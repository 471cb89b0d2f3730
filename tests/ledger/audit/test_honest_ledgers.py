"""Whatever the contracts allow passes: the replay and the Solidity agree."""

import random
from contextlib import suppress

import pytest

from tests.ledger.audit.cast import GOOD, HARMFUL, Cast, said
from tests.ledger.audit.forge import Forgery
from tests.ledger.audit.memory import peak_bytes
from tocsin_ledger.audit import audit_bundle, audit_ledger
from tocsin_ledger.audit.provenance import lineage_of
from tocsin_ledger.bundle import Bundle, LiveLedger
from tocsin_ledger.errors import LedgerError, Refused
from tocsin_ledger.governance import changes
from tocsin_ledger.terms import Change, Ending, Phase, sites_of


def test_a_bundle_gives_the_chain_s_events_with_time_sender_and_gas(story):
    cast = story.cast
    with Bundle(story.bundle) as bundle:
        events = list(bundle.events())
        assert bundle.history().rounds == cast.history.rounds
        assert list(bundle.events(events[-1].block)) == events[-1:]
    receipt = cast.chain.request("eth_getTransactionReceipt", "0x" + events[-1].transaction.hex())
    assert (events[-1].sender.lower(), events[-1].gas) == (receipt["from"], int(receipt["gasUsed"], 16))
    assert events[-1].time == cast.chain.block(events[-1].block).timestamp


def test_an_expected_block_vouches_as_far_as_it_reaches(story):
    with Bundle(story.early) as early:
        head = early.head
    report = audit_bundle(story.bundle, expect_head=head.hash)
    assert report.ok and (report.anchor.block, report.anchor.rounds) == (head.number, 1)
    assert f"after {head.number}" in report.unproven[-1]
    assert said(audit_bundle(story.early, expect_head=story.head).findings) == {(None, None, "head")}


def test_an_audit_goes_on_from_the_middle_of_a_round_without_the_old_blobs(story, tmp_path):
    progress = tmp_path / "progress.json"
    first = audit_bundle(story.early, progress=progress)
    forgery = Forgery(story.bundle)
    for posting in forgery.history.rounds[1].updates.values():
        del forgery.entries[forgery.blob(posting)]
    continued = audit_bundle(forgery.write(tmp_path / "later.zip"), progress=progress).to_json()
    assert continued == audit_bundle(story.bundle).to_json() | {"continued_from": first.head.number}
    assert continued["ok"]

    again = audit_bundle(story.bundle, expect_head=first.head.hash, progress=progress)
    assert again.ok and again.anchor.block == first.head.number


def test_an_audit_does_not_go_on_over_a_shorter_or_rewritten_history(story, tmp_path):
    progress = tmp_path / "progress.json"
    audit_bundle(story.bundle, progress=progress)
    kept = progress.read_bytes()
    forgery = Forgery(story.bundle)
    forgery.steps[3].header[12] = b"rewritten"
    forgery.rehash()
    for path in (story.early, forgery.write(tmp_path / "rewritten.zip")):
        assert [finding.rule for finding in audit_bundle(path, progress=progress).findings] == ["head"]
    assert progress.read_bytes() == kept
    progress.write_bytes(kept[:-9])
    with pytest.raises(LedgerError, match="not an audit's progress"):
        audit_bundle(story.bundle, progress=progress)


def test_a_finding_outlives_the_audit_that_made_it_and_damage_does_not(story, new_cast, tmp_path):
    cast, progress = new_cast(), tmp_path / "progress.json"
    cast.start()
    cast.submit()
    cast.share([0, 1], invalid=0b100)
    forgery = Forgery(cast.export(tmp_path / "ledger.zip"))
    del forgery.entries[forgery.blob(forgery.history.first_model.checkpoints[0])]
    assert audit_bundle(forgery.write(tmp_path / "damaged.zip"), progress=progress).finding_count == 3
    for _ in range(2):
        assert said(cast.audit(tmp_path, progress=progress).findings) == {
            (1, f"site-{i}", "blame") for i in (0, 1)
        }
    with pytest.raises(LedgerError, match="another federation"):
        audit_bundle(story.bundle, progress=progress)


def test_old_rounds_pass_after_every_kind_of_change_on_the_devnet(devnet, tmp_path):
    cast = Cast(devnet, devnet.ipfs_api, sites=4, rounds=3)
    federation, progress = cast.federation, tmp_path / "progress.json"
    cast.start()
    cast.actors.append(cast.newcomer("Universität Ω"))
    cast.approve(changes.propose_admission(federation, cast.actors[4].request))
    cast.approve(changes.propose_keyholders(federation, [1, 2, 3, 4]))
    cast.publish_keys()
    cast.call(0, "Members", "leave")
    assert audit_ledger(LiveLedger(federation), progress=progress).ok
    cast.approve(changes.propose(federation, Change.REGROUP))
    cast.play([HARMFUL])
    cast.approve(changes.propose(federation, Change.PAUSE))
    cast.play()
    cast.call(cast.admin, "Members", "withdraw", changes.propose(federation, Change.RESUME))
    cast.approve(changes.propose_admission(federation, cast.actors[0].request))
    cast.approve(changes.propose_removal(federation, 0))
    cast.call(4, "Members", "rest", True)
    cast.call(4, "Members", "rest", False)
    cast.approve(changes.propose(federation, Change.RESUME))
    cast.approve(changes.propose_handover(federation, cast.actors[1].request.account))
    cast.call(1, "Members", "acceptAdmin")
    cast.advance()
    cast.submit()
    report = cast.audit(tmp_path)
    assert (report.findings, report.notes, report.rounds, report.models) == ([], [], 2, 1)
    assert audit_ledger(LiveLedger(federation), progress=progress).to_json()["findings"] == []
    # Rosters {0, 1, 2, 3} and {1, 2, 3, 4} differ by two sites, so each can subtract itself and see the other.
    assert report.isolated == ["site-0", "Universität Ω"]


def test_cohorts_of_one_are_said_to_give_up_privacy(new_cast, tmp_path):
    cast = new_cast(cohort_size=1)
    cast.play()
    report = cast.audit(tmp_path)
    assert report.ok and "gave up privacy" in report.warnings[0] and len(report.isolated) == 3


def refute_what_is_false(cast):
    for round_ in list(cast.history.rounds.values()):
        if round_.model and not round_.model.refutation:
            cast.plead(0, cast.case(round_.number))
            cast.federation.poll()


def wander(cast, chance, rounds):
    """Sites miss turns, lie, refute and rest, at random."""
    while cast.round is None or cast.round.number <= rounds:
        if cast.history.resting and cast.round.phase is Phase.IDLE:
            cast.call(len(cast.actors) - 1, "Members", "rest", False)
        cast.start()
        round_, phase = cast.round, cast.round.phase
        turnout = chance.choice([1, 1, 1, 0.8, 0.8, 0.4])
        sites = [site for site in round_.awaited() if chance.random() < turnout]
        revealing = round_.revealing
        if phase is Phase.SUBMIT:
            garbled = sites[:1] if chance.random() < 0.2 else []
            cast.submit(garbled, b"garbage")
            cast.submit([site for site in sites if site not in garbled])
        elif phase is Phase.OPEN:
            cast.share(sites)
            cast.open(chance.randrange(7))
        elif revealing:
            cast.reveal(sites)
        elif phase is Phase.SCORE:
            cast.share([k for k in sites_of(round_.key.keyholders) if k not in round_.shares][:1])
            cast.pledge(sites, chance.choices([GOOD, GOOD, GOOD, HARMFUL], k=8))
        else:
            lying = chance.choice([0.15, 0.15, 0.9])
            liars = [site for site in sites if chance.random() < lying]
            cast.pledge(liars, candidates=cast.false_models())
            cast.pledge(
                [site for site in sites if site not in liars], [chance.choice([GOOD, GOOD, HARMFUL])] * 8
            )
        if chance.random() < 0.2:
            refute_what_is_false(cast)
        if chance.random() < 0.1:
            cast.call(len(cast.actors) - 1, "Members", "rest", chance.random() < 0.5)
        if cast.round is round_ and (round_.phase, round_.revealing) == (phase, revealing):
            with suppress(Refused):
                cast.expire()
    refute_what_is_false(cast)


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 5), *(pytest.param(s, 60, marks=pytest.mark.long) for s in (1, 2))]
)
def test_an_unruly_federation_passes(new_cast, tmp_path, seed, rounds):
    cast = new_cast(sites=7, interval=1000 * (seed % 2))
    wander(cast, random.Random(seed), rounds)
    report = cast.audit(tmp_path)
    endings = [round_.ending for round_ in cast.history.rounds.values() if round_.ending is not None]
    assert (report.findings, report.rounds) == ([], len(endings))
    assert (
        len(lineage_of(cast.history, cast.history.model)) <= report.models <= endings.count(Ending.COMMITTED)
    )
    assert len(set(endings)) >= (5 if rounds > 50 else 2)


@pytest.mark.long
def test_memory_and_progress_grow_by_no_more_than_a_hash_a_round(new_cast, tmp_path):
    def measure(rounds):
        while len(cast.history.rounds) <= rounds:
            cast.play()
        progress = tmp_path / f"{rounds}.json"
        with Bundle(cast.export(tmp_path / "ledger.zip")) as bundle:
            assert audit_ledger(bundle, progress=progress).models == rounds
            peak = peak_bytes(lambda: audit_ledger(bundle))
        index = peak_bytes(lambda: Bundle(tmp_path / "ledger.zip").close())
        print(
            f"{rounds} rounds: audit {peak:,} B, zip index {index:,} B, progress {progress.stat().st_size:,} B"
        )
        return peak, progress.stat().st_size

    cast = new_cast()
    (early_peak, early_progress), (peak, progress) = measure(100), measure(300)
    assert peak < 1.1 * early_peak and progress < 1.05 * early_progress + 200 * 70
