"""Members misbehave on a real chain. What the protocol absorbs is a note; what it lets through is a finding."""

from zipfile import ZipFile

import pytest
from eth_utils import keccak

from tests.ledger.audit.cast import NEUTRAL, absent_blob, said
from tocsin_ledger import rules
from tocsin_ledger.audit import audit_bundle, audit_ledger
from tocsin_ledger.blobs.blob import Blob, sha256
from tocsin_ledger.bundle import LiveLedger
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.ethereum.accounts import SIGNATURE_BYTES, sign
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import Ending
from tocsin_sealing import Opening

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
    body = bytearray(cast.sealed(site)[:-SIGNATURE_BYTES])
    body[-1] ^= 1
    return bytes(body) + sign(cast.actors[site].sender.account, sha256(body))


def test_bad_updates_that_stay_sealed_are_notes(new_cast, tmp_path):
    cast = new_cast(sites=7)
    cast.start()
    cast.submit([0])
    first = cast.round.updates[0].blob
    ceremony = cast.history.key.ceremony
    bad = [
        first,
        b"x" * 5000,
        unproven(cast, 3),
        absent_blob(b"withheld"),
        Blob(first.hash, "/ipns/x"),
        ceremony,
    ]
    for site, data in enumerate(bad, 1):
        cast.submit([site], data)
    cast.play()
    report = cast.audit(tmp_path)
    assert report.findings == []
    assert said(report.notes) == {(1, f"site-{i}", "blob" if i == 4 else "update") for i in range(1, 7)}


def test_a_ceremony_stays_out_of_the_bundle_even_if_a_member_cites_it(cast, tmp_path):
    ceremony = cast.history.key.ceremony
    cast.post_alerts(1, ceremony)
    with ZipFile(cast.export(tmp_path / "ledger.zip")) as archive:
        assert ceremony.hash not in {sha256(archive.read(name)) for name in archive.namelist()}
    assert audit_bundle(tmp_path / "ledger.zip").ok


def test_what_a_minority_does_is_noted(cast, audit):
    cast.submit()
    cast.share([0], invalid=0b100, data=b"not shares")
    cast.share()
    cast.post_opening(1, data=absent_blob(b"withheld opening"))
    cast.score([1], digest=bytes(32))
    cast.score()
    cast.vote([2], candidates=[cast.weights[cast.round.parent.hash]] * rules.STEPS)
    cast.vote()
    cast.post_alerts(2, b"x" * (2**18 + 1))
    report = audit()
    assert (report.findings, report.models) == ([], 1)
    assert said(report.notes) == {
        *((1, "site-0", rule) for rule in ("blame", "shares")),
        *((1, "site-1", rule) for rule in ("blob", "agreement")),
        (1, "site-2", "agreement"),
        (2, "site-2", "blob"),
    }


def test_a_wrong_opening_or_checkpoint_is_a_finding_though_the_round_went_on(cast, audit):
    def shifted(openings):
        return {
            c: Opening(o.key, tuple(m + 1 for m in o.plaintexts), o.witnesses) for c, o in openings.items()
        }

    cast.submit()
    cast.share()
    cast.post_opening(1, shifted)
    cast.post_opening(2, data=b"not an opening")
    cast.play()
    cast.post_checkpoint(2, bytes(64))
    report = audit()
    assert said(report.findings) == {
        (1, "site-1", "opening"),
        (1, "site-2", "opening"),
        (1, "site-2", "checkpoint"),
    }
    assert report.models == 1
    assert report.sound  # or one member could stop everyone from pruning


def test_wrong_sums_that_every_scorer_agreed_on_are_found(cast, audit):
    cast.submit()
    cast.share()
    cast.score(digest=bytes(32), levels=[NEUTRAL])
    assert said(audit().findings) == {(1, name, "agreement") for name in EVERYONE}


def test_a_wrong_model_that_every_scorer_agreed_on_is_found_and_later_rounds_are_still_checked(cast, audit):
    cast.submit()
    cast.share()
    cast.score()
    cast.vote(candidates=[cast.weights[cast.round.parent.hash] + 1] * rules.STEPS)
    cast.post_checkpoint()
    assert cast.history.rounds[1].ending is Ending.COMMITTED
    cast.play()
    report = audit()
    assert said(report.findings) == {(1, name, "model") for name in EVERYONE}
    assert (report.rounds, report.models) == (2, 1)


def test_an_invalid_update_that_was_judged_is_found(cast, audit):
    cast.submit([1], unproven(cast, 1))
    cast.submit()
    cast.share()
    cast.score(digest=bytes(32), opened=1, levels=[NEUTRAL])
    assert said(audit().findings) == {(1, "site-1", "update")}


def test_opening_a_cohort_that_is_not_whole_is_found(new_cast, tmp_path):
    cast = new_cast(sites=6)
    cast.start()
    cast.submit(range(5))
    cast.expire()
    cast.share()
    cast.post_opening(3, lambda openings: dict.fromkeys([0, 1], *openings.values()))
    assert said(cast.audit(tmp_path).findings) == {(1, "site-3", "opening")}


def test_keyholders_who_frame_a_site_are_found(cast, audit):
    cast.submit()
    cast.share([0, 1], invalid=0b100)
    cast.share()
    cast.play()
    assert said(audit().findings) == {(1, "site-0", "blame"), (1, "site-1", "blame")}


def test_a_sender_that_the_chain_impersonated_is_found(cast, audit):
    victim, blob = cast.actors[1].request.account, cast.put(cast.sealed(1))
    data = interface("Rounds").encode_call("submit", 1, blob.hash, blob.cid)
    cast.chain.request("anvil_impersonateAccount", victim)
    call = {"from": victim, "to": cast.federation.addresses.rounds, "data": to_hex(data), "gas": hex(10**6)}
    cast.impersonate(call)
    cast.play()
    assert said(audit().findings) == {(1, "site-1", "sender")}


def test_trust_that_the_chain_rewrote_in_storage_is_found(cast, audit):
    contract = cast.federation.addresses.rounds
    first = rules.newcomer().trust

    arrays = (to_hex(keccak(slot.to_bytes(32))) for slot in range(16))
    slot = next(
        s for s in arrays if cast.chain.number("eth_getStorageAt", contract, s, "latest") & 0xFFFF == first
    )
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
