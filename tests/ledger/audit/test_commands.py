import json
import subprocess
import sys

import pytest

from tests.fixtures.make import VERSION_1
from tests.ledger.audit.forge import Forgery
from tests.support.in_process import run as run_in_process  # noqa: F401 (a fixture)
from tocsin_detector.data.synthetic import write_site_logs
from tocsin_detector.model.file import load_model, save_model
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.governance import changes
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import Change, sites_of
from tocsin_node.admin import founding


@pytest.fixture
def run(run_in_process):
    """The exit code, and the JSON document or all that was printed."""

    def run(*arguments):
        done = run_in_process(*arguments)
        return done.code, json.loads(done.out) if "--json" in arguments else done.out + done.err

    return run


@pytest.fixture
def join(anvil, devnet, tmp_path):
    def join(cast):
        admin = founding.create_admin(tmp_path / "federation", anvil.rpc_url, devnet.ipfs_api, None)
        admin.change_settings(ledger={"contract": cast.federation.addresses.rounds})

    return join


def alert(history, model, **changes):
    addresses = history.addresses
    origin = {"round": model.round, "chain_id": addresses.chain_id, "contract": addresses.rounds}
    details = {"alert_id": f"alert-{model.round}", "model_hash": model.hash.hex(), **origin, **changes}
    return json.dumps({"event_type": "alert", "tocsin": details})


def test_audit_exits_with_0_1_or_2(story, run, tmp_path):
    code, text = run("audit", story.bundle, "--expect-head", "0x" + story.head.hex().upper())
    assert code == 0 and "3 rounds replayed" in text and "vouches for the whole record" in text
    assert text.index("cannot prove") < text.index("honest labels") < text.index("old keys")
    assert text.index("audit proved") < text.index("rebuild 3 models") < text.index("cannot prove")
    assert "checked on chain in 3 rounds" in text and "dealer" not in text

    forgery = Forgery(story.bundle)
    forgery.entries[forgery.blob(forgery.history.rounds[2].updates[5])] = b""
    forgery.write(tmp_path / "forged.zip")
    code, text = run("audit", "forged.zip")
    assert code == 1 and "round 2 [blob]: This copy of the bundle is damaged" in text
    assert "site-5" not in text and "audit proved" not in text
    code, found = run("audit", "forged.zip", "--json")
    assert (code, found["ok"], found["rounds"], found["findings"][0]["member"]) == (1, False, 3, "site-5")

    for arguments in (["absent.zip"], ["."], [story.bundle, "--expect-head", "12"], []):
        code, text = run("audit", *arguments)
        assert code == 2 and text.count("\n") == 1


def test_audit_names_the_ledger_s_version_and_the_rounds_whose_sums_the_contract_checked(story, run):
    for bundle, expected in [(story.bundle, (2, 3)), (VERSION_1 / "ledger.zip", (1, 0))]:
        found = run("audit", bundle, "--json")[1]
        assert (found["ledger_version"], found["sums_checked_on_chain"]) == expected


def test_trace_leaves_refuted_models_out_of_the_line_and_says_which_they_are(coup, run):
    rounds = coup.cast.history.rounds
    found = run("trace", rounds[5].model.hash.hex(), coup.bundle, "--json")[1]
    assert ([step["round"] for step in found["ancestors"]], found["refuted"]) == ([1, 5], False)
    assert [entry["reason"] for entry in found["rejected"]] == ["accepted, then refuted"] * 2 + ["void"]
    assert "REFUTED" in run("trace", rounds[3].model.hash.hex(), coup.bundle)[1]
    outcomes = [entry["outcome"] for entry in run("trace", "site-0", coup.bundle, "--json")[1]["rounds"]]
    assert outcomes[:5] == ["used", "accepted, then refuted", "accepted, then refuted", "void", "used"]


def test_audit_and_trace_need_no_torch(story):
    script = (
        "import sys; sys.modules['torch'] = sys.modules['web3'] = None; from tocsin_cli.main import app;"
        f"path = {str(story.bundle)!r};"
        "sys.exit(app(['audit', path], standalone_mode=False) or app(['trace', 'site-0', path], standalone_mode=False))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Audit passed" in done.stdout and "site-0" in done.stdout, done.stderr


def test_trace_lists_what_went_into_a_model_apart_from_what_was_rejected(story, run):
    history = story.cast.history
    second = history.rounds[2]
    code, found = run("trace", second.model.hash.hex()[:10], story.bundle, "--json")
    assert code == 0 and [step["round"] for step in found["ancestors"]] == [1, 2]
    (used,) = found["ancestors"][1]["cohorts"]
    assert used["weight"] == second.judgement.weights[0]
    assert [(u["site"], u["cid"], u["transaction"]) for u in used["updates"]] == [
        (f"site-{s}", second.updates[s].blob.cid, "0x" + second.updates[s].transaction.hex())
        for s in sites_of(second.cohorts[0])
    ]
    assert [(r["round"], r["cohort"], r["reason"]) for r in found["rejected"]] == [(2, 1, "harmful")]
    assert sorted(site["share"] for site in found["sites"]) == pytest.approx([1 / 12] * 3 + [1 / 4] * 3)


def test_trace_follows_a_site_on_the_live_ledger(story, run, join):
    join(story.cast)
    history = story.cast.history
    code, found = run("trace", history.members[5].account.lower(), "--json")
    harmed = "harmful" if history.rounds[2].cohort_of(5) else "used"
    assert code == 0 and [r["outcome"] for r in found["rounds"]][:3] == ["used", harmed, "sent nothing"]
    assert "None of its updates" in run("trace", "watcher")[1]
    assert run("trace", "nobody")[0] == 2


def test_trace_takes_alerts(story, run, tmp_path):
    history = story.cast.history
    first, last = history.rounds[1].model, history.model
    assert run("trace", alert(history, first), story.bundle, "--json")[1]["round"] == 1
    lines = ["\ufeff" + alert(history, first), '{"event_type": "flow"}', alert(history, last), ""]
    (tmp_path / "eve.json").write_bytes("\r\n".join(lines).encode())
    assert "--id" in run("trace", "eve.json", story.bundle)[1]
    for model in (first, last):
        found = run("trace", "eve.json", story.bundle, "--id", f"alert-{model.round}", "--json")[1]
        assert (found["kind"], found["model_hash"]) == ("alert", model.hash.hex())
    assert run("trace", alert(history, first, model_hash="0" * 64), story.bundle)[0] == 1
    assert "ends after round 1" in run("trace", alert(history, last), story.early)[1]
    assert "but this is the ledger of" in run("trace", alert(history, last, chain_id=5), story.bundle)[1]


def test_trace_reads_what_detect_writes(run, tmp_path):
    (log,) = write_site_logs(tmp_path, 1, 0)
    model = VERSION_1 / "model.safetensors"
    assert run("detect", "-m", model, log, "--threshold=-100", "--output", "eve.json")[0] == 0
    line = (tmp_path / "eve.json").read_text().splitlines()[0]
    code, found = run("trace", line, VERSION_1 / "ledger.zip", "--json")
    assert (code, found["alert_id"]) == (0, json.loads(line)["tocsin"]["alert_id"])
    assert (
        run("trace", "eve.json", VERSION_1 / "ledger.zip", "--json")[1]["model_hash"]
        == load_model(model).hash
    )


def test_trace_takes_model_files(run, tmp_path):
    code, found = run("trace", VERSION_1 / "model.safetensors", "--json")
    model = load_model(VERSION_1 / "model.safetensors")
    assert (code, found["model_hash"], len(found["sites"])) == (0, model.hash, 7)
    save_model(tmp_path / "simulated", model.spec, model.weights)
    assert "has no ledger" in run("trace", "simulated")[1]
    assert run("trace", "simulated", "--json") == (
        0,
        {"kind": "model", "model_hash": model.hash, "ledger": None},
    )


def test_pruned_blobs_come_from_the_bundle_and_nothing_is_lost(story, new_cast, join, run, tmp_path):
    cast = new_cast(model=load_model(VERSION_1 / "model.safetensors").spec.model_dump(mode="json"))
    join(cast)
    first, second, _ = cast.play(), cast.play(), cast.play()
    # Citing an old blob again keeps it in use.
    cast.submit([0], first.updates[0].blob)
    ipfs = cast.federation.ipfs
    assert run("export", "ledger.zip", "--json")[1]["gaps"] == 0
    cast.post_alerts(1, cast.random.bytes(99))
    pinned = ipfs.pinned()

    forgery = Forgery(tmp_path / "ledger.zip")
    forgery.entries[forgery.blob(first.shares[1])] = b""
    assert run("prune", forgery.write(tmp_path / "damaged.zip"), "--keep", 1)[0] == 1
    assert run("prune", story.bundle)[0] == 2
    assert run("prune", "ledger.zip", "--json")[1]["unpinned"] == 0
    assert run("prune", "ledger.zip", "--keep", 2, "--dry-run", "--json")[1]["unpinned"] == 12
    assert ipfs.pinned() == pinned

    assert run("prune", "ledger.zip", "--keep", 2)[0] == 0
    gone = [first.updates[1], first.updates[2], *first.shares.values()]
    gone += [
        *first.model.checkpoints,
        *second.updates.values(),
        *second.shares.values(),
    ]
    assert pinned - ipfs.pinned() == {posting.blob.cid for posting in gone}
    ipfs._client.repo.gc()

    assert run("audit", "--json")[1]["models_rebuilt"] == 3
    assert (
        run("model", "pull", "--round", 1, "--out", "old", "--json")[1]["model_hash"]
        == first.model.hash.hex()
    )
    assert run("export", "ledger.zip", "--json")[1]["gaps"] == 0
    (tmp_path / "ledger.zip").rename(tmp_path / "moved.zip")
    assert "is gone" in run("export", "next.zip")[1]
    assert run("export", "next.zip", "--from", "damaged.zip", "--from", "moved.zip", "--json")[1]["gaps"] == 0
    assert run("audit", "next.zip", "--json")[1]["ok"]


def test_export_mends_its_own_damaged_bundle_and_replaces_no_other_file(story, new_cast, join, run, tmp_path):
    cast = new_cast()
    join(cast)
    forgery = Forgery(cast.export(tmp_path / "ledger.zip"))
    forgery.change("KeyholdersSet", "keyholders", lambda _: 3)
    forgery.write(tmp_path / "ledger.zip")
    assert [run(command, "ledger.zip")[0] for command in ("audit", "export", "audit")] == [1, 0, 0]

    for data in (story.early.read_bytes(), b"somebody's notes"):
        (tmp_path / "other.zip").write_bytes(data)
        assert run("export", "other.zip")[0] == 2
        assert (tmp_path / "other.zip").read_bytes() == data


def test_a_forged_approval_is_a_finding_of_the_live_audit_and_stops_members(new_cast, join, run, tmp_path):
    cast = new_cast()
    join(cast)
    number = changes.propose(cast.federation, Change.PAUSE)
    data = interface("Members").encode_call("approve", number, cast.history.proposals[number].digest)
    victim = cast.actors[1].request.account
    cast.chain.request("anvil_impersonateAccount", victim)
    call = {"from": victim, "to": cast.federation.addresses.members, "data": to_hex(data)}
    cast.impersonate(call)

    code, report = run("audit", "--json")
    assert (code, [(f["member"], f["rule"]) for f in report["findings"]]) == (1, [("site-1", "sender")])
    assert run("export", "ledger.zip")[0] == 0
    assert not audit_bundle(tmp_path / "ledger.zip").ok
    code, text = run("status")
    assert code == 2 and "ChangeApproved was not signed by this member" in text
