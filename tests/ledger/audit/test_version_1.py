"""No new ledger of version 1 can be made, so these change the stored one, whose members' keys are stored too."""

import copy
import json
import tarfile

import eth_abi
import pytest

from tests.fixtures.make import VERSION_1
from tests.ledger.audit.cast import absent_blob, said
from tests.ledger.audit.forge import DATA, NONCE, Forgery, number
from tests.ledger.audit.test_tampering import STRANGER, flipped, replaced
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.bundle import layout
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.rounds.v1.envelopes import ThresholdEnvelopes
from tocsin_ledger.rules import v1
from tocsin_ledger.terms import Phase, Verdict

ROUNDS = v1.interface("Rounds")


@pytest.fixture(scope="module")
def accounts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    with tarfile.open(VERSION_1 / "directories.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return [read_account(folder / f"federation/site-{site}/account.key") for site in range(6)]


@pytest.fixture
def forgery():
    """Cut after the first round."""
    forgery = Forgery(VERSION_1 / "ledger.zip")
    cut_after(forgery, "RoundEnded")
    return forgery


@pytest.fixture
def audit(forgery, tmp_path):
    def audit(**options):
        forgery.rehash()
        return audit_bundle(forgery.write(tmp_path / "forged.zip"), **options)

    return audit


def cut_after(forgery, name, **wanted):
    del forgery.steps[forgery.steps.index(forgery.find(name, round=1, **wanted)[0]) + 1 :]


def post(forgery, accounts, site, function, event, *arguments):
    """Appends a hint for round 1 that the member has truly signed."""
    step = copy.deepcopy(forgery.find("UpdateSubmitted", round=1, site=site)[0])
    (signature,) = (each for each in ROUNDS.events.values() if each.name == event)
    emitter, topics, _ = step.logs[0]
    step.logs[:] = [
        [emitter, [signature.topic, topics[1]], eth_abi.encode(signature.types[1:], [site, *arguments])]
    ]
    step.transaction[NONCE], step.transaction[DATA] = number(999), ROUNDS.encode_call(function, 1, *arguments)
    step.sign(accounts[site])
    forgery.steps.append(step)


def test_a_junk_opening_is_a_note_that_names_its_sender(forgery, accounts, audit):
    cut_after(forgery, "PhaseOpened", phase=Phase.SCORE)
    envelopes = ThresholdEnvelopes(forgery.history, forgery.history.rounds[1])
    wrong = b"tocsin openings 1\n" + (1).to_bytes(4) + (0b11).to_bytes(32)
    for site, data in [(1, b"not an opening"), (2, wrong.ljust(envelopes.openings.limit, b"\1"))]:
        blob = absent_blob(data)
        forgery.entries[layout.blob_name(blob)] = data
        post(forgery, accounts, site, "postOpening", "OpeningPosted", blob.hash, blob.cid)
    report = audit()
    assert (report.findings, said(report.notes)) == ([], {(1, f"site-{site}", "opening") for site in (1, 2)})


def test_a_junk_checkpoint_is_a_note_even_in_progress_that_was_saved_with_it_as_a_finding(
    forgery, accounts, audit, tmp_path
):
    model, count = forgery.history.rounds[1].model, forgery.history.charter.weight_count
    blob = Blob(model.hash, "junk")
    forgery.entries.pop(layout.blob_name(blob))
    forgery.entries[layout.gap_name("refused", blob, 4 * count)] = b""
    post(forgery, accounts, 1, "postCheckpoint", "CheckpointPosted", blob.cid)
    path = tmp_path / "progress.json"
    first = audit(progress=path)

    saved = json.loads(path.read_text())
    del saved["snapshot"]["first_model"]
    path.write_text(json.dumps(saved | {"findings": saved["notes"], "notes": saved["findings"]}))
    for report in (first, audit(progress=path)):
        assert (report.ok, report.models, said(report.notes)) == (True, 1, {(1, "site-1", "checkpoint")})


def test_a_false_model_that_every_scorer_signed_is_found(forgery, accounts, audit):
    for site, ballot in forgery.history.rounds[1].ballots.items():
        step = forgery.change(
            "BallotCast", "candidates", lambda named: tuple(map(flipped, named)), round=1, site=site
        )
        step.transaction[DATA] = ROUNDS.encode_call(
            "vote", 1, list(map(flipped, ballot.candidates)), ballot.scores
        )
        step.sign(accounts[site])
    forgery.change("ModelCommitted", "model", flipped, round=1)
    assert said(audit().findings) == {(1, f"site-{site}", "model") for site in range(6)}


def test_false_sums_that_every_scorer_signed_are_found(forgery, accounts, audit):
    for site, report in forgery.history.rounds[1].reports.items():
        step = forgery.change("ScoresReported", "sums", flipped, round=1, site=site)
        step.transaction[DATA] = ROUNDS.encode_call(
            "score", 1, flipped(report.sums), report.opened, report.scores
        )
        step.sign(accounts[site])
    forgery.change("CohortsJudged", "sums", flipped, round=1)
    assert said(audit().findings) == {(1, f"site-{site}", "agreement") for site in range(6)}


def test_sums_need_an_opening_or_enough_shares(forgery, audit):
    round_ = forgery.history.rounds[1]
    envelopes = ThresholdEnvelopes(forgery.history, round_)

    def excuse(posting, form):
        forgery.entries.pop(forgery.blob(posting), None)
        forgery.entries[layout.gap_name("unreachable", posting.blob, form.limit)] = b""

    for opening in round_.openings.values():
        excuse(opening, envelopes.openings)
    excuse(round_.shares[0], envelopes.shares)
    assert (report := audit()).ok and report.models == 1
    excuse(round_.shares[1], envelopes.shares)
    assert said(audit().findings) == {(1, None, "sums")}


FORGERIES = {
    "update": (lambda f: f.entries.pop(f.blob(f.history.rounds[1].updates[3])), 1, "site-3", "blob"),
    "score": (
        lambda f: f.change("ScoresReported", "scores", flipped, round=1, site=2),
        1,
        "site-2",
        "calldata",
    ),
    "signer": (lambda f: f.find("BallotCast", round=1, site=2)[0].sign(STRANGER), 1, "site-2", "sender"),
    "verdict": (
        lambda f: f.change("CohortsJudged", "verdicts", replaced(1, Verdict.HARMFUL)),
        1,
        None,
        "verdict",
    ),
    "trust": (lambda f: f.change("TrustUpdated", "trust", replaced(4, 1234), round=1), 1, "site-4", "trust"),
    "cohorts": (
        lambda f: f.change("RoundStarted", "cohorts", lambda c: c[::-1], round=1),
        1,
        None,
        "cohorts",
    ),
    "model": (lambda f: f.change("ModelCommitted", "model", flipped), 1, None, "model"),
    "key": (lambda f: f.change("KeySet", "modulus", lambda n: flipped(n, 9)), None, None, "membership"),
    "event": (lambda f: f.drop("ScoresReported", round=1, site=2), 1, "site-2", "event"),
    "code": (lambda f: f.steps.pop(0), None, None, "code"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_changed_record_is_found(forgery, audit, name):
    forge, *expected = FORGERIES[name]
    forge(forgery)
    assert tuple(expected) in said(audit().findings)
