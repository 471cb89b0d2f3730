"""Members misbehave on a real chain. What the protocol absorbs is a note; what it lets through is a finding."""

from dataclasses import replace

import pytest
from eth_utils import keccak

from tests.ledger.audit.cast import absent_blob, said
from tocsin_ledger.audit import audit_bundle, audit_ledger
from tocsin_ledger.blobs.blob import Blob, sha256
from tocsin_ledger.bundle import LiveLedger
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.ethereum.accounts import SIGNATURE_BYTES, sign
from tocsin_ledger.rules import interface
from tocsin_ledger.rules.v2.contracts import pack_standing
from tocsin_ledger.terms import Ending
from tocsin_sealing.commitments import generator

EVERYONE = ("site-0", "site-1", "site-2")


@pytest.fixture
def cast(new_cast):
    cast = new_cast()
    cast.start()
    return cast


@pytest.fixture
def audit(cast, tmp_path):
    def both_ways():
        bundled, live = cast.audit(tmp_path), audit_ledger(LiveLedger(cast.federation))
        assert (said(live.findings), said(live.notes)) == (said(bundled.findings), said(bundled.notes))
        return bundled

    return both_ways


def unproven(cast, site):
    """An update with a spoilt proof, and its commitment."""
    data, commitment = cast.sealed(site)
    body = bytearray(data[:-SIGNATURE_BYTES])
    body[-1] ^= 1
    return bytes(body) + sign(cast.actors[site].sender.account, sha256(body)), commitment


def test_bad_updates_that_stay_sealed_are_notes(new_cast, tmp_path):
    cast = new_cast(sites=7)
    cast.start()
    cast.submit([0])
    first = cast.round.updates[0]
    bad = [
        (first.blob, first.commitment),
        (b"x" * 50_000,),
        unproven(cast, 3),
        (absent_blob(b"withheld"),),
        (Blob(first.blob.hash, "/ipns/x"),),
        (cast.sealed(6)[0], first.commitment),
    ]
    for site, posted in enumerate(bad, 1):
        cast.submit([site], *posted)
    cast.play()
    report = cast.audit(tmp_path)
    assert report.findings == []
    assert said(report.notes) == {(1, f"site-{i}", "blob" if i == 4 else "update") for i in range(1, 7)}


def test_what_a_minority_does_is_noted(cast, audit):
    cast.submit()
    cast.share([0], invalid=0b100)
    cast.share()
    cast.open()
    cast.say()
    cast.pledge([2], candidates=cast.false_models())
    cast.say()
    cast.post_alerts(2, b"x" * (2**18 + 1))
    cast.submit()
    cast.share([1], data=b"not totals")
    cast.play()
    report = audit()
    assert (report.findings, report.models) == ([], 2)
    assert said(report.notes) == {
        (1, "site-0", "blame"),
        (1, "site-2", "agreement"),
        (2, "site-2", "blob"),
        (2, "site-1", "total"),
    }


def test_junk_checkpoints_keys_and_accusations_fail_no_audit(cast, audit):
    first = cast.play()
    cast.post_checkpoint(1, absent_blob(b"withheld checkpoint"))
    cast.post_checkpoint(2, bytes(64))
    cast.call(0, "Members", "publishKey", 1, b"\xff" * 256, b"no proof")
    cast.plead(1, [("accuse", (first.model.recipe, cast.weights[first.parent.hash].tobytes()))])
    cast.play()
    cast.submit()
    report = audit()
    assert (report.findings, report.models) == ([], 2)
    assert said(report.notes) >= {(1, "site-2", "checkpoint"), (3, "site-0", "key")}
    assert (1, "site-1") in {(note.round, note.member) for note in report.notes}


def test_a_false_model_is_a_finding_for_as_long_as_it_stands(coup, tmp_path):
    progress = tmp_path / "progress.json"
    for _ in range(2):
        report = audit_bundle(coup.early, progress=progress)
        assert said(report.findings) == {(2, name, "model") for name in EVERYONE}
        assert (report.finding_count, report.rounds, report.models) == (3, 3, 2)

    report = audit_bundle(coup.bundle).to_json()
    continued = audit_bundle(coup.bundle, progress=progress).to_json()
    assert continued == report | {"continued_from": continued["continued_from"]}
    assert (report["ok"], report["models_refuted"], report["sums_checked_on_chain"]) == (True, 1, 5)
    assert {(note["round"], note["member"], note["rule"]) for note in report["notes"]} == {
        (2, name, rule) for name in EVERYONE for rule in ("agreement", "refutation")
    }
    history = coup.cast.history
    assert (history.rounds[4].ending, history.rounds[5].parent.round) == (Ending.VOID, 1)
    assert (report["models_rebuilt"], report["model_hash"]) == (3, history.rounds[5].model.hash.hex())


def test_an_invalid_update_that_keyholders_vouched_for_is_found(cast, audit):
    data, commitment = cast.sealed(1)
    cast.submit([1], b"no update", commitment)
    cast.submit()
    # The keyholders are slipped the true update, and go by that.
    updates = cast.round.updates
    updates[1] = replace(updates[1], blob=cast.put(data))
    cast.share()
    cast.open()
    assert said(audit().findings) == {(1, "site-1", "update")}


def test_keyholders_who_frame_a_site_are_found(cast, audit):
    cast.submit()
    cast.share([0, 1], invalid=0b100)
    assert said(audit().findings) == {(1, "site-0", "blame"), (1, "site-1", "blame")}


def test_a_sender_that_the_chain_impersonated_is_found(cast, audit):
    victim, blob = cast.actors[1].request.account, cast.put(b"in its name")
    data = interface("Rounds").encode_call("submit", 1, blob.hash, blob.cid, generator(0))
    cast.chain.request("anvil_impersonateAccount", victim)
    call = {"from": victim, "to": cast.federation.addresses.rounds, "data": to_hex(data), "gas": hex(10**6)}
    cast.impersonate(call)
    cast.play()
    assert said(audit().findings) == {(1, "site-1", "sender")}


def test_trust_that_the_chain_rewrote_in_storage_is_found(cast, audit):
    contract = cast.federation.addresses.rounds
    first = pack_standing(cast.history.standings[0])
    arrays = (to_hex(keccak(slot.to_bytes(32))) for slot in range(64))
    slot = next(s for s in arrays if cast.chain.number("eth_getStorageAt", contract, s, "latest") == first)
    cast.believe_the_chain()
    cast.chain.request("anvil_setStorageAt", contract, slot, to_hex((first - 1000).to_bytes(32)))
    cast.play()
    (finding,) = audit().findings
    assert finding.round == 1 and finding.rule in ("verdict", "trust")


@pytest.mark.parametrize(
    "name", ["Rules", *(pytest.param(n, marks=pytest.mark.long) for n in ("Members", "Rounds"))]
)
def test_other_contract_code_is_found(new_cast, tmp_path, monkeypatch, name):
    # The same runtime code from another constructor, which could have put anything in storage.
    shipped = interface(name).bytecode
    assert shipped.startswith(b"\x60\x80")
    with monkeypatch.context() as patch:
        patch.setattr(interface(name), "bytecode", b"\x60\xa0" + shipped[2:])
        cast = new_cast()
    (finding,) = cast.audit(tmp_path).findings
    assert finding.rule == "code" and name in finding.message
