"""The client against a real Anvil."""

import threading
import time

import pytest

from tests.contracts.driver import Driver
from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.accounts import new_account, read_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.member.follower import ChainFollower
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.terms import Terms


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=3)


@pytest.fixture
def d(deployed):
    with deployed.undone():
        yield deployed


def test_events_wait_for_their_confirmations(d):
    follower = ChainFollower(d.admin.chain, d.admin.addresses, confirmations=2)
    d.advance()
    for expected in ({}, {}, {1}):
        follower.poll()
        assert follower.history.rounds.keys() == set(expected)
        d.wait(1)


def test_a_reorganisation_replaces_the_history_even_at_the_same_height(d):
    d.advance()
    with d.undone():
        d.submit([0])
        assert list(d.round.updates) == [0]
    d.call(1, "Rounds", "submit", 1, bytes(32), "", (0, 0))
    assert list(d.round.updates) == [1]


def test_a_follower_holds_only_the_rounds_it_was_asked_to_keep(d):
    d.advance()
    for _ in range(5):
        d.expire()
    follower = ChainFollower(d.admin.chain, d.admin.addresses, keep=2)
    follower.poll()
    assert list(follower.history.rounds) == [5, 6]


def test_a_stuck_transaction_is_replaced_and_paid_once(d, anvil):
    chain, payee = d.admin.chain, new_account().address
    fees = set()

    def mine_once_outbid():
        watcher = Chain(anvil.rpc_url)
        while len(fees) < 2:
            for pending in watcher.request("txpool_content")["pending"].values():
                fees.update(int(each["maxFeePerGas"], 16) for each in pending.values())
            time.sleep(0.02)
        watcher.request("evm_mine")

    chain.request("evm_setAutomine", False)
    try:
        threading.Thread(target=mine_once_outbid, daemon=True).start()
        Sender(chain, d.accounts[0], stuck_seconds=1).send(payee, value=7)
    finally:
        chain.request("evm_setAutomine", True)
    chain.request("evm_mine")
    assert chain.balance(payee) == 7
    assert max(fees) >= 1.1 * min(fees)


def test_threads_of_one_account_do_not_take_each_others_nonce(d, anvil):
    payee = new_account().address
    senders = [Sender(Chain(anvil.rpc_url), d.accounts[0]) for _ in range(4)]
    threads = [threading.Thread(target=each.send, args=[payee], kwargs={"value": 1}) for each in senders]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert d.admin.chain.balance(payee) == 4


def test_an_empty_account_is_told_how_to_get_funds(d):
    with pytest.raises(LedgerError, match="member fund"):
        Sender(d.admin.chain, new_account()).send(d.accounts[0].address, value=1)


def test_another_kind_of_server_is_not_taken_for_a_chain(devnet):
    port = devnet.ipfs_api.split("/")[4]
    with pytest.raises(Unreachable):
        Chain(f"http://127.0.0.1:{port}/api/v0/version").head()


def test_a_payment_is_made_once_though_its_nonce_shows_before_its_block(anvil, monkeypatch):
    chain, payee = Chain(anvil.rpc_url), new_account().address
    sender, before, batch, head = (
        Sender(chain, read_account(anvil.faucet_key)),
        chain.head(),
        chain.batch,
        chain.head,
    )
    looks = []

    def lagging(calls):
        hidden = [call[0] == "eth_getTransactionReceipt" and len(looks) < 3 for call in calls]
        looks.extend(filter(None, hidden))
        return [None if hide else answer for hide, answer in zip(hidden, batch(calls), strict=True)]

    monkeypatch.setattr(chain, "batch", lagging)
    monkeypatch.setattr(chain, "head", lambda: before if len(looks) < 3 else head())
    sender.send(payee, value=1)
    assert chain.balance(payee) == 1
