"""Each test changes a real ledger's bundle in one way, and runs the real audit."""

import copy
import random
from dataclasses import replace
from itertools import product
from zipfile import ZipFile

import pytest

from tests.ledger.audit.cast import said
from tests.ledger.audit.forge import BLOOM, DATA, NONCE, PARENT, TIME, Forgery, number
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.bundle import layout
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.rules import interface
from tocsin_ledger.rules.v2.contracts import pack_standing, unpack_standing
from tocsin_ledger.terms import Ending, Phase, Verdict

STRANGER = new_account()


def flipped(data, place=-1):
    data = bytearray(data)
    data[place] ^= 1
    return bytes(data)


@pytest.fixture
def forgery(story):
    return Forgery(story.bundle)


@pytest.fixture
def audit(forgery, tmp_path):
    return lambda **options: audit_bundle(forgery.write(tmp_path / "forged.zip"), **options)


def test_a_bundle_taken_apart_and_rehashed_unchanged_passes(story, forgery, audit):
    forgery.rehash()
    report = audit(expect_head=story.head)
    assert (report.findings, report.notes, report.rounds, report.models) == ([], [], 3, 3)
    assert report.model_hash == story.cast.history.model.hash


POSTINGS = {
    "update": (lambda h: h.rounds[1].updates[3], 1, "site-3"),
    "update of a later round": (lambda h: h.rounds[2].updates[1], 2, "site-1"),
    "update of the unfinished round": (lambda h: h.rounds[4].updates[0], 4, "site-0"),
    "shares": (lambda h: h.rounds[1].shares[2], 1, "site-2"),
    "checkpoint": (lambda h: h.rounds[1].model.checkpoints[0], 1, "site-0"),
    "first model": (lambda h: h.first_model.checkpoints[0], 0, None),
}


@pytest.mark.parametrize(
    ("what", "how"),
    [*product(POSTINGS, ["changed", "missing"]), ("update", "swapped"), ("shares", "swapped")],
)
def test_a_blob_that_is_not_the_recorded_one_is_found(forgery, audit, what, how):
    posting, round_, member = POSTINGS[what]
    name = forgery.blob(posting(forgery.history))
    data = forgery.entries.pop(name)
    if how != "missing":
        other = forgery.entries[forgery.blob(forgery.history.rounds[1].updates[4])]
        forgery.entries[name] = flipped(data) if how == "changed" else other
    assert said(audit().findings) == {(round_, member, "blob")}


@pytest.mark.parametrize(("gap", "rule"), [("unreachable", "blob"), ("refused", "update")])
def test_an_opened_update_cannot_be_excused(forgery, audit, gap, rule):
    round_ = forgery.history.rounds[1]
    del forgery.entries[forgery.blob(round_.updates[3])]
    limit = Envelopes(forgery.history, round_).update_bytes
    forgery.entries[layout.gap_name(gap, round_.updates[3].blob, limit)] = b""
    assert (1, "site-3", rule) in said(audit().findings)


def test_sums_need_no_totals_since_they_are_on_the_chain(forgery, audit):
    round_ = forgery.history.rounds[1]
    for posting in round_.shares.values():
        del forgery.entries[forgery.blob(posting)]
        limit = Envelopes(forgery.history, round_).shares_bytes
        forgery.entries[layout.gap_name("unreachable", posting.blob, limit)] = b""
    report = audit()
    assert (report.ok, report.models, report.sums_checked, len(report.notes)) == (True, 3, 3, 3)


def test_a_changed_alert_batch_is_a_finding_and_a_missing_one_a_note(forgery, audit):
    name = forgery.blob(forgery.history.alerts[0])
    forgery.entries[name] = b"another batch"
    assert said(audit().findings) == {(2, "site-4", "blob")}
    del forgery.entries[name]
    assert (report := audit()).ok and said(report.notes) == {(2, "site-4", "blob")}


def replaced(place, value):
    return lambda values: (*values[:place], value, *values[place + 1 :])


def standing(site, **change):
    return lambda words: replaced(site, pack_standing(replace(unpack_standing(words[site]), **change)))(words)


def swap_logs(forgery):
    logs = forgery.find("ModelCommitted", round=1)[0].logs
    logs[1], logs[2] = logs[2], logs[1]


def swap_blocks(forgery, first, second):
    i, j = (forgery.steps.index(step) for step, _ in (first, second))
    forgery.steps[i], forgery.steps[j] = forgery.steps[j], forgery.steps[i]


def repeat_block(forgery, found):
    forgery.steps.insert(forgery.steps.index(found[0]) + 1, copy.deepcopy(found[0]))


def add_log(forgery, to, found):
    to[0].logs.append(copy.deepcopy(found[1]))


def put(fields, place, how):
    fields[place] = how(fields[place])


def report_of(forgery):
    return forgery.find("ScoresReported", round=1, site=2)[0]


def rewrite_score_and_call(forgery):
    step = forgery.change("ScoresReported", "scores", flipped, round=1, site=2)
    old = forgery.history.rounds[1].reports[2].scores
    step.transaction[DATA] = step.transaction[DATA].replace(old, flipped(old))


def move_on_early(forgery):
    step = forgery.find("PhaseOpened", round=3, phase=Phase.OPEN)[0]
    step.header[TIME] = number(forgery.history.rounds[3].opened_at[Phase.SUBMIT] + 5)


def skip_an_approval(forgery):
    forgery.steps.remove(forgery.find("ChangeApproved", keyholder=0)[0])


def unsign(forgery):
    report_of(forgery).transaction[-3:] = [b"", b"", b""]


def creation(forgery, name):
    code = interface(name).bytecode
    return next(step for step in forgery.steps if step.transaction[DATA].startswith(code))


# What is done, and the round, member and rule that the audit must name even if every hash is made to fit.
FORGERIES = {
    "score changed": (
        lambda f: f.change("ScoresReported", "scores", flipped, round=1, site=2),
        1,
        "site-2",
        "score",
    ),
    "score and its call changed": (rewrite_score_and_call, 1, "site-2", "sender"),
    "ballot changed": (
        lambda f: f.change("BallotCast", "scores", flipped, round=1, site=2),
        1,
        "site-2",
        "score",
    ),
    "update's hash changed": (
        lambda f: f.change("UpdateSubmitted", "hash", flipped, round=1, site=3),
        1,
        "site-3",
        "calldata",
    ),
    "marks changed": (
        lambda f: f.change("SharesPosted", "invalid", lambda _: 8, round=1, site=1),
        1,
        "site-1",
        "calldata",
    ),
    "pledge changed": (
        lambda f: f.change("Pledged", "digest", flipped, round=1, site=2),
        1,
        "site-2",
        "calldata",
    ),
    "commitment changed": (
        lambda f: f.change("UpdateSubmitted", "commitment", lambda _: (1, 2), round=1, site=3),
        1,
        "site-0",
        "sums",
    ),
    "sum changed": (lambda f: f.change("SumsOpened", "sums", flipped, round=1), 1, "site-0", "sums"),
    "recipe changed": (lambda f: f.change("ModelCommitted", "recipe", flipped, round=1), 1, None, "model"),
    "a keyholder's key changed": (
        lambda f: f.change("KeyPublished", "modulus", lambda n: flipped(n, 9), member=1),
        None,
        "site-1",
        "calldata",
    ),
    "signed by a stranger": (lambda f: report_of(f).sign(STRANGER), 1, "site-2", "sender"),
    "not signed": (unsign, 1, "site-2", "sender"),
    "nonce changed": (
        lambda f: put(report_of(f).transaction, NONCE, lambda _: b"\x7f"),
        1,
        "site-2",
        "sender",
    ),
    "alerts signed by a stranger": (
        lambda f: f.find("AlertsPosted")[0].sign(STRANGER),
        2,
        "site-4",
        "sender",
    ),
    "proposal signed by a stranger": (
        lambda f: f.find("ChangeProposed")[0].sign(STRANGER),
        2,
        None,
        "sender",
    ),
    "alerts replayed": (lambda f: repeat_block(f, f.find("AlertsPosted")), 2, "site-4", "replay"),
    "alerts backdated": (
        lambda f: f.change("AlertsPosted", "time", lambda time: time - 60),
        2,
        "site-4",
        "rate",
    ),
    "verdict changed": (
        lambda f: f.change("CohortsJudged", "verdicts", replaced(1, Verdict.ACCEPTED), round=2),
        2,
        None,
        "verdict",
    ),
    "weight changed": (
        lambda f: f.change("CohortsJudged", "weights", replaced(0, 999), round=1),
        1,
        None,
        "verdict",
    ),
    "opened cohorts changed": (
        lambda f: f.change("CohortsJudged", "opened", lambda _: 1, round=1),
        1,
        None,
        "verdict",
    ),
    "trust changed": (
        lambda f: f.change("TrustUpdated", "standings", standing(4, trust=1234), round=2),
        2,
        "site-4",
        "trust",
    ),
    "site excluded": (
        lambda f: f.change("TrustUpdated", "standings", standing(3, excluded=True), round=1),
        1,
        "site-3",
        "trust",
    ),
    "model changed": (lambda f: f.change("ModelCommitted", "model", flipped, round=1), 1, None, "model"),
    "step changed": (
        lambda f: f.change("ModelCommitted", "step", lambda step: step % 3 + 1, round=1),
        1,
        None,
        "model",
    ),
    "cohorts changed": (
        lambda f: f.change("RoundStarted", "cohorts", lambda c: c[::-1], round=2),
        2,
        None,
        "cohorts",
    ),
    "scorer left out": (
        lambda f: f.change("RoundStarted", "scorers", lambda s: s & ~2, round=2),
        2,
        "site-1",
        "cohorts",
    ),
    "ending changed": (
        lambda f: f.change("RoundEnded", "ending", lambda _: Ending.NO_GAIN, round=1),
        1,
        None,
        "phase",
    ),
    "site blamed": (lambda f: f.change("RoundEnded", "invalid", lambda _: 16, round=1), 1, "site-4", "phase"),
    "scorer blamed": (
        lambda f: f.change("RoundEnded", "faulty", lambda _: 16, round=1),
        1,
        "site-4",
        "phase",
    ),
    "deadline changed": (
        lambda f: f.change("PhaseOpened", "deadline", lambda d: d + 1, round=1),
        1,
        None,
        "phase",
    ),
    "moved on early": (move_on_early, 3, "site-5", "deadline"),
    "name changed": (
        lambda f: f.change("MemberAdmitted", "name", lambda _: "other", member=6),
        2,
        None,
        "membership",
    ),
    "keyholders changed": (
        lambda f: f.change("KeyholdersSet", "keyholders", lambda _: 0b1011),
        None,
        None,
        "membership",
    ),
    "approval of something else": (
        lambda f: f.change("ChangeApproved", "digest", flipped),
        2,
        "site-1",
        "membership",
    ),
    "admitted without a majority": (skip_an_approval, 2, None, "membership"),
    "charter changed": (
        lambda f: f.change("Deployed", "charter", lambda c: c.replace("null", " null")),
        None,
        None,
        "event",
    ),
    "a call's event dropped": (lambda f: f.drop("ScoresReported", round=1, site=2), 1, "site-2", "event"),
    "trust event dropped": (lambda f: f.drop("TrustUpdated", round=1), 1, None, "trust"),
    "a report's block dropped": (lambda f: f.steps.remove(report_of(f)), 1, None, "verdict"),
    "event added": (
        lambda f: add_log(f, f.find("SharesPosted", round=1), f.find("TrustUpdated", round=1)),
        1,
        None,
        "trust",
    ),
    "removal added": (
        lambda f: add_log(f, f.find("SharesPosted", round=1), f.find("MemberAdmitted", member=3)),
        1,
        "site-3",
        "membership",
    ),
    "update repeated": (
        lambda f: repeat_block(f, f.find("UpdateSubmitted", round=1, site=1)),
        1,
        "site-1",
        "phase",
    ),
    "events reordered": (swap_logs, 1, None, "model"),
    "blocks reordered": (
        lambda f: swap_blocks(
            f, f.find("UpdateSubmitted", round=1, site=3), f.find("SharesPosted", round=1, site=1)
        ),
        1,
        "site-1",
        "phase",
    ),
    "a call marked as failed": (lambda f: put(report_of(f).receipt, 0, lambda _: b""), 1, None, "event"),
    "creation dropped": (lambda f: f.steps.remove(creation(f, "Rules")), None, None, "code"),
    "creation changed": (lambda f: put(creation(f, "Rules").transaction, DATA, flipped), None, None, "code"),
    "the beginning cut off": (lambda f: f.steps.pop(0), None, None, "code"),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_changed_record_is_found_even_if_every_hash_is_made_to_fit(forgery, audit, name):
    forge, *expected = FORGERIES[name]
    forge(forgery)
    forgery.rehash()
    findings = said(audit().findings)
    assert tuple(expected) in findings and "block" not in {rule for *_, rule in findings}


@pytest.mark.parametrize(
    "name",
    [
        "score changed",
        "not signed",
        "trust event dropped",
        "event added",
        "events reordered",
        "blocks reordered",
    ],
)
def test_a_changed_record_does_not_fit_its_headers(forgery, audit, name):
    FORGERIES[name][0](forgery)
    assert (1, None, "block") in said(audit().findings)


REFUTATIONS = {
    "parent changed": (lambda f: f.change("ModelAccused", "parent", flipped), 4, "watcher", "refutation"),
    "sums changed": (lambda f: f.change("SliceRecomputed", "sums", flipped), 4, "watcher", "refutation"),
    "result changed": (lambda f: f.change("TrueModelShown", "model", flipped), 4, "watcher", "refutation"),
    "evidence dropped": (lambda f: f.steps.remove(f.find("SliceRecomputed")[0]), 4, "watcher", "refutation"),
    "a liar spared": (lambda f: f.change("ModelRefuted", "faulty", lambda _: 0b011), 2, "site-2", "event"),
    "taken back too far": (
        lambda f: f.change("ModelRefuted", "parent_round", lambda _: 0),
        2,
        "watcher",
        "event",
    ),
    "hidden": (lambda f: f.steps.remove(f.find("ModelRefuted")[0]), 2, "site-0", "model"),
}


@pytest.mark.parametrize("name", REFUTATIONS)
def test_a_changed_refutation_is_found(coup, tmp_path, name):
    (forge, *expected), forgery = REFUTATIONS[name], Forgery(coup.bundle)
    forge(forgery)
    forgery.rehash()
    assert tuple(expected) in said(audit_bundle(forgery.write(tmp_path / "forged.zip")).findings)


def test_a_block_passed_off_as_foreign_is_found(forgery, audit):
    step = forgery.find("AlertsPosted")[0]
    step.transaction = step.receipt = None
    assert said(audit().findings) == {(2, None, "block")}


@pytest.mark.parametrize("field", [PARENT, TIME, BLOOM])
def test_a_changed_header_is_found(forgery, audit, field):
    put(next(step for step in forgery.steps if not step.transaction).header, field, flipped)
    assert {finding.rule for finding in audit().findings} == {"block"}


@pytest.mark.parametrize(
    "field", ["chain_id", "first_block", "head_block", "head_hash", "rounds", "members", "rules", "alerts"]
)
def test_a_changed_manifest_is_found(forgery, audit, field):
    old = forgery.manifest[field]
    forgery.manifest[field] = old + 1 if isinstance(old, int) else old[:-8] + "00000000"
    assert not audit().ok


def test_a_history_cut_short_is_found_by_its_own_head(forgery, audit):
    del forgery.steps[-5:]
    assert {finding.rule for finding in audit().findings} == {"head"}


def cut(forgery):
    del forgery.steps[forgery.steps.index(forgery.find("RoundEnded", round=2)[0]) + 1 :]


def hide_alerts(forgery):
    step = forgery.find("AlertsPosted")[0]
    step.transaction = step.receipt = None
    step.header[BLOOM] = bytes(256)


def swap_pledges(forgery):
    swap_blocks(forgery, *(forgery.find("Pledged", round=1, site=site) for site in (1, 2)))


@pytest.mark.parametrize("rewrite", [cut, hide_alerts, swap_pledges])
def test_a_history_that_could_have_happened_takes_a_head_from_elsewhere(story, forgery, audit, rewrite):
    rewrite(forgery)
    forgery.rehash()
    believed = audit()
    assert believed.ok and "--expect-head" in believed.unproven[-1]
    assert said(audit(expect_head=story.head).findings) == {(None, None, "head")}


@pytest.mark.parametrize("bits", [5, pytest.param(1000, marks=pytest.mark.long)])
def test_no_bit_of_any_block_can_change_unnoticed(forgery, tmp_path, bits):
    del forgery.steps[forgery.steps.index(forgery.find("RoundEnded", round=1)[0]) + 1 :]
    forgery.rehash()
    path = forgery.write(tmp_path / "forged.zip")
    assert audit_bundle(path).ok

    with ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    chance, name = random.Random(1), layout.blocks_name(0)
    for _ in range(bits):
        # Contract code is most of the bytes, and the rounds come after it.
        place = len(entries[name]) - 1 - int(len(entries[name]) * chance.random() ** 2)
        with ZipFile(path, "w") as archive:
            for each, data in (entries | {name: flipped(entries[name], place)}).items():
                archive.writestr(each, data)
        assert not audit_bundle(path).ok, place
