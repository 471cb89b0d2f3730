"""An endpoint, or an admin's own constructor, cannot give a member another key or other partners."""

import subprocess
import sys
from dataclasses import replace

import pytest
from eth_utils import to_checksum_address

from tests.contracts.driver import CID, HASH, Driver, ceremony_of, request_of
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.governance import changes
from tocsin_ledger.member import follower
from tocsin_ledger.member.follower import ChainFollower, locate, read_events
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import Terms

OTHER_MODULUS = b"\xd5" * 256


@pytest.fixture(scope="module")
def d(anvil, devnet):
    d = Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=3)
    d.approve(changes.propose_admission(d.admin, request_of(new_account(), "late")))
    d.approve(changes.propose_key(d.admin, ceremony_of(d.accounts[:3], b"\xc5" * 256)))
    d.advance()
    return d


def change(name, nth, **args):
    def lie(events):
        at = [i for i, event in enumerate(events) if event.name == name][nth]
        events[at] = replace(events[at], args=events[at].args | args)

    return lie


def swap_proposed_key(events):
    proposed = [event for event in events if event.name == "ChangeProposed"][-1]
    change("ChangeProposed", -1, data=proposed.args["data"].replace(b"\xc5" * 256, OTHER_MODULUS))(events)
    change("KeySet", 1, modulus=OTHER_MODULUS)(events)


def drop_an_approval(events):
    events.remove([event for event in events if event.name == "ChangeApproved"][-1])


@pytest.mark.parametrize(
    ("lie", "cause"),
    [
        (change("KeySet", 0, modulus=OTHER_MODULUS), "another first key"),
        (change("MemberAdmitted", 1, account="0x" + "11" * 20), "other founders"),
        (change("KeySet", 1, modulus=OTHER_MODULUS), "a key that the keyholders did not approve"),
        (swap_proposed_key, "an approval that no keyholder signed"),
        (change("ChangeApproved", -1, keyholder=2), "an approval that no keyholder signed"),
        (drop_an_approval, "a key that the keyholders did not approve"),
        (change("MemberAdmitted", -1, account="0x" + "11" * 20), "a member that"),
        (change("MemberAdmitted", -1, member=0), "a member that"),
        (change("RoundStarted", 0, round=2**32 - 1), "does not follow"),
        (change("RoundStarted", 0, key_epoch=1), "does not follow"),
    ],
)
def test_a_lying_endpoint_is_refused(d, monkeypatch, lie, cause):
    def follow():
        return ChainFollower(
            d.admin.chain, d.admin.addresses, founding=d.admin.follower.consent.founding.fingerprint
        ).poll()

    def lying(*arguments):
        events = list(read_events(*arguments))
        lie(events)
        return iter(events)

    assert follow()
    monkeypatch.setattr(follower, "read_events", lying)
    with pytest.raises(LedgerError, match=cause):
        follow()


def test_the_right_code_from_another_constructor_is_refused(d):
    def create(data):
        return to_checksum_address(d.admin.sender.send(None, data)["contractAddress"])

    addresses, runtime = d.admin.addresses, interface("Rounds").runtime
    presets = b"".join(
        b"\x73" + bytes.fromhex(address[2:]) + bytes([0x60, slot, 0x55])  # PUSH20, PUSH1, SSTORE
        for slot, address in enumerate((addresses.members, addresses.rules))
    )
    log = b"\x5f\x5f\xa0"  # LOG0
    start = len(presets + log) + 10
    copy = b"\x61" + len(runtime).to_bytes(2) + b"\x80\x60" + bytes([start]) + b"\x5f\x39\x5f\xf3"
    with pytest.raises(LedgerError, match="was not created by a release's code"):
        locate(d.admin.chain, create(presets + log + copy + runtime))
    genuine = interface("Rounds").encode_creation(
        addresses.members, addresses.rules, (3, 1, 0, 0), "", (HASH, CID, "")
    )
    assert locate(d.admin.chain, create(genuine)).members == addresses.members


def test_a_keyholder_does_not_approve_a_key_that_it_cannot_use(tmp_path, devnet):
    from tocsin_ledger.governance.ceremony import Ceremony

    from tests.support.federation import found
    from tocsin_sealing import SealingError

    lab = found(tmp_path / "federation", devnet)
    ceremony = Ceremony.read(lab.admin.path / "ceremony.json")
    swapped = dict(zip(ceremony.shares, reversed(ceremony.shares.values()), strict=True))
    proposal = changes.propose_key(lab.federation, ceremony.model_copy(update={"shares": swapped}))
    site = lab.sites[0].directory
    with pytest.raises(SealingError, match="another member"):
        changes.approve(site.federation(), proposal, site.encryption_key)
    assert not lab.history.proposals[proposal].approvals


def test_deep_json_cannot_crash_a_process_that_has_loaded_web3():
    code = "import json, tocsin_ledger.ethereum.rpc\n"
    code += "try: json.loads('[' * 200_000)\nexcept RecursionError: print('refused')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "refused\n"
