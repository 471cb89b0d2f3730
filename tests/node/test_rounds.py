"""Real members on a real chain and IPFS, some of which misbehave."""

import errno
import os
import random
import shutil
from dataclasses import replace

import pytest

from tests.support.federation import Member, found
from tocsin_cli.bench.rounds import SimulatedFederation as Simulation
from tocsin_detector.model.file import load_model
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.blobs.blob import Blob, raw_cid, sha256
from tocsin_ledger.blobs.ipfs import Ipfs
from tocsin_ledger.bundle import export_bundle
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rounds.checkpoints import hash_of
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.terms import Ending, Phase, Verdict, sites_of
from tocsin_node.member.directory import Directory
from tocsin_sealing import DecryptionShare


@pytest.fixture
def lab(tmp_path, devnet):
    return found(tmp_path / "federation", devnet, sites=6, interval=3600)


def audit(lab, tmp_path):
    lab.federation.poll()
    export_bundle(lab.federation, tmp_path / "ledger.zip")
    return audit_bundle(tmp_path / "ledger.zip")


def run_to(lab, phase, members=None):
    lab.start()
    lab.run_until(lambda history: history.latest.phase is phase, members)
    return lab.history.latest


def finish(lab, members=None):
    number = lab.history.latest.number
    lab.run_until(lambda history: history.rounds[number].ending is not None, members)
    return lab.history.rounds[number]


def post(member, function, data, *rest):
    federation = member.federation
    blob = data if isinstance(data, Blob) else federation.ipfs.put(data)
    federation.poll()
    federation.call("Rounds", function, federation.history.latest.number, blob.hash, blob.cid, *rest)


def test_rounds_finish_with_no_aggregator_and_give_the_simulators_model(tmp_path, devnet):
    lab = found(tmp_path / "federation", devnet, sites=6, attackers=1, aggregator=False, rounds=3)
    lab.play(3)
    simulation = Simulation(lab.scenario)
    for number in (1, 2, 3):
        simulation.play(number)
    assert lab.history.model.round > 0
    assert lab.history.model.hash == hash_of(simulation.weights)
    assert lab.history.trust.levels == tuple(standing.trust for standing in simulation.standings)
    assert audit(lab, tmp_path).ok
    assert load_model(lab.sites[0].directory.model_file).provenance.contract == lab.history.addresses.rounds


def test_bad_submissions_stop_no_round_and_blame_only_their_senders(tmp_path, devnet, anvil, caplog):
    lab = found(tmp_path / "federation", devnet, chain=anvil, sites=12, phase_seconds=30, interval=3600)
    first = lab.start()
    good = sites_of(first.cohorts[first.cohort_of(0)])
    for site in good:
        lab.sites[site].do("submit_update")
    victim = lab.history.latest.updates[good[0]].blob
    envelopes = Envelopes(lab.history, first)
    sealed = envelopes.decode_update(good[0], lab.federation.ipfs.get(victim, envelopes.update_bytes))
    nowhere = sha256(b"never added")
    others = [site for site in range(3, 12) if site not in good]
    forgeries = {
        others[0]: b"not an update",
        others[1]: random.Random(0).randbytes(3_000_000),
        others[2]: victim,
        others[3]: envelopes.encode_update(others[3], sealed, lab.sites[others[3]].directory.account),
        others[4]: Blob(nowhere, "/ipns/tocsin.invalid"),
        others[5]: Blob(nowhere, victim.cid),
        others[6]: Blob(nowhere, raw_cid(nowhere)),
    }
    for site, data in forgeries.items():
        post(lab.sites[site], "submit", data)
    for member in lab.members:
        member.federation.ipfs = Ipfs(devnet.ipfs_api, fetch_seconds=0.2)
    honest = [member for site, member in enumerate(lab.members) if site not in forgeries]
    for site in forgeries:
        lab.sites[site].replace("recognise_own_update")
    run_to(lab, Phase.OPEN, honest)
    ended = finish(lab)

    assert sites_of(ended.invalid) == others[:6]
    assert sites_of(ended.missed) == [others[6]]
    assert ended.judgement.opened == sum(
        1 << i for i, r in enumerate(ended.cohorts) if not r & (ended.invalid | ended.missed)
    )
    assert not any(member.loop.failures for member in lab.members)
    for cause in ("not an update", "copied", "does not prove", "CID", "could not be fetched"):
        assert cause in caplog.text


def test_a_replayed_update_is_invalid(tmp_path, devnet, caplog):
    lab = found(tmp_path / "federation", devnet, sites=6, rounds=2)
    for member in lab.sites:
        member.replace("submit_update")
    lab.start()
    for member in lab.sites:
        member.do("submit_update")
    old = finish(lab).updates[5].blob
    for member in lab.sites[:5]:
        member.do("submit_update")
    post(lab.sites[5], "submit", old)
    assert sites_of(finish(lab).invalid) == [5]
    assert "another round" in caplog.text
    assert audit(lab, tmp_path).ok


def test_a_wrong_share_is_named_and_the_others_open_the_sums(lab, tmp_path, caplog):
    round_ = run_to(lab, Phase.OPEN)
    envelopes = Envelopes(lab.history, round_)
    wrong = DecryptionShare(envelopes.key, (2,) * envelopes.count)
    post(lab.sites[0], "share", envelopes.shares.encode({0: wrong, 1: wrong}), 0, 0)
    assert Verdict.SKIPPED not in finish(lab).judgement.verdicts
    assert "Bad shares from site-0" in caplog.text


@pytest.mark.parametrize("fault", ["wrong", "withheld", "malformed"])
def test_a_bad_opening_changes_nothing(lab, fault, caplog):
    run_to(lab, Phase.SCORE, lab.sites)
    lab.aggregator.federation.poll()
    sums = lab.aggregator.owner("publish_opening").models.sums(lab.aggregator.federation.history.latest)
    sums.open_from_shares([0, 1])
    false = replace(sums.openings[1], plaintexts=tuple(m + 1 for m in sums.openings[1].plaintexts))
    openings = {"wrong": {0: sums.openings[0], 1: false}, "withheld": {0: sums.openings[0]}}.get(fault)
    post(lab.aggregator, "postOpening", sums.envelopes.openings.encode(openings) if openings else b"junk")
    ended = finish(lab, lab.sites)
    assert (ended.judgement.opened, ended.judgement.sums) == (0b11, sums.hash([0, 1]))
    assert (
        "No posted opening covers" if fault == "withheld" else "Bad opening from aggregator"
    ) in caplog.text


def test_a_wrong_checkpoint_is_replaced_and_a_member_with_no_state_catches_up(tmp_path, devnet):
    lab = found(tmp_path / "federation", devnet, sites=3, phase_seconds=20, interval=3600)
    lab.aggregator.replace("publish_checkpoint")
    assert lab.play().ending is Ending.COMMITTED
    lab.aggregator.federation.call("Rounds", "postCheckpoint", 1, raw_cid(sha256(b"other")))
    lab.run_until(lambda history: len(history.model.checkpoints) > 1)

    late = lab.sites[2]
    shutil.rmtree(late.directory.state)
    late.restart()
    late.federation.history.rounds.clear()  # as if the round were older than a node remembers
    weights = late.owner("move_on").models.weights(late.federation.history.model)
    assert hash_of(weights) == lab.history.model.hash


def test_a_site_refuses_a_model_that_lying_scorers_agreed_on(lab):
    round_ = run_to(lab, Phase.COMMIT)
    from tests.contracts.driver import BETTER, CANDIDATES
    from tocsin_ledger.rules import encode_scores

    for site in round_.awaited()[:-1]:
        lab.sites[site].federation.call(
            "Rounds", "vote", 1, CANDIDATES, encode_scores([BETTER] * len(CANDIDATES))
        )
    honest = lab.sites[round_.awaited()[-1]]
    honest.do("cast_ballot")
    with pytest.raises(LedgerError, match="agreed on a model that its sums do not give"):
        honest.do("adopt_model")
    # Nor does it take the liars' checkpoint, once it has restarted and the round is out of its memory.
    honest.restart()
    honest.federation.history.rounds.clear()
    with pytest.raises(LedgerError, match="overrules"):
        honest.owner("adopt_model").adopt_model()
    assert not honest.directory.model_file.exists()


def test_after_a_rollback_a_site_sends_the_same_bytes_or_nothing(tmp_path, devnet, anvil, caplog):
    lab = found(tmp_path / "federation", devnet, chain=anvil, sites=3, phase_seconds=20)
    chain = lab.federation.chain
    lab.start()
    before = chain.request("evm_snapshot")
    first = run_to(lab, Phase.SCORE)
    chain.request("evm_revert", before)
    before = chain.request("evm_snapshot")
    lab.sites[0].restart()
    again = run_to(lab, Phase.SCORE)
    assert again is not first
    for kind in ("updates", "shares"):
        blobs = [
            {site: posting.blob for site, posting in getattr(each, kind).items()} for each in (first, again)
        ]
        assert blobs[0] == blobs[1]
    assert "rolled back" in caplog.text

    lab.run_until(lambda history: history.latest.number == 2 and len(history.latest.updates) == 3)
    chain.request("evm_revert", before)
    with pytest.raises(LedgerError, match="already given its update for round 2"):
        lab.sites[0].do("submit_update")
    assert not lab.history.latest.updates


def test_on_a_full_disk_nothing_is_sent_until_there_is_room(lab, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    lab.start()
    site = lab.sites[3]
    site.owner("move_on").models.weights(lab.history.model)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        site.loop.step()
    assert ".journal: No space left on device" in caplog.text
    assert not lab.history.latest.updates
    assert not list(site.directory.state.glob(".*"))
    assert 3 in finish(lab).updates


def test_a_second_copy_on_another_host_is_noticed(lab, tmp_path):
    twin = Member(Directory(shutil.copytree(lab.sites[4].directory.path, tmp_path / "twin")))
    lab.start()
    twin.do("submit_update")
    lab.sites[4].do("submit_update")
    with pytest.raises(LedgerError, match="a second copy of the node is running"):
        lab.sites[4].do("recognise_own_update")
    assert not finish(lab).invalid


def test_deadlines_pass_on_an_idle_chain_when_a_keyholder_is_dead(tmp_path, devnet, caplog):
    lab = found(tmp_path / "federation", devnet, sites=6, phase_seconds=5, interval=3600)
    for member in lab.sites:
        member.do("prepare_masks")
    ended = lab.play(members=lab.members[1:])
    assert (ended.missed, len(ended.shares)) == (1, 2)
    assert ended.judgement.verdicts.count(Verdict.SKIPPED) == 1
    assert "The submit phase expired without site-0" in caplog.text
    assert audit(lab, tmp_path).ok
