"""An admin's own constructor or ceremony cannot give a member another key or other partners."""

import subprocess
import sys

import pytest
from eth_utils import to_checksum_address

from tests.contracts.driver import Driver
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.governance import changes
from tocsin_ledger.member.follower import ChainFollower, locate
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import Terms


@pytest.fixture(scope="module")
def d(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=3)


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
    forged = locate(d.admin.chain, create(presets + log + copy + runtime))
    with pytest.raises(LedgerError, match="cannot be trusted"):
        ChainFollower(d.admin.chain, forged).poll()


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
