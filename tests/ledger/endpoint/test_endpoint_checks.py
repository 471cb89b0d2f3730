"""An admin's own constructor cannot give a member other partners."""

import subprocess
import sys

import pytest
from eth_utils import to_checksum_address

from tests.contracts.driver import Driver
from tocsin_ledger.errors import LedgerError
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
    stored = (
        d.admin.chain.request("eth_getStorageAt", addresses.rounds, hex(slot), "latest") for slot in range(40)
    )
    presets = b"".join(
        b"\x7f" + bytes.fromhex(word[2:]) + bytes([0x60, slot, 0x55])  # PUSH32, PUSH1, SSTORE
        for slot, word in enumerate(stored)
    )
    log = b"\x5f\x5f\xa0"  # LOG0
    start = len(presets + log) + 11
    copy = b"\x61" + len(runtime).to_bytes(2) + b"\x80\x61" + start.to_bytes(2) + b"\x5f\x39\x5f\xf3"
    forged = locate(d.admin.chain, create(presets + log + copy + runtime))
    with pytest.raises(LedgerError, match="cannot be trusted"):
        ChainFollower(d.admin.chain, forged).poll()


def test_deep_json_cannot_crash_a_process_that_has_loaded_web3():
    code = "import json, tocsin_ledger.ethereum.rpc\n"
    code += "try: json.loads('[' * 200_000)\nexcept RecursionError: print('refused')"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "refused\n"
