"""The client against a real Anvil, behind a proxy with the habits of other endpoints."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from tests.contracts.driver import Driver
from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.member.follower import ChainFollower
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.terms import Phase, Terms

LONGEST_RANGE = 3


@pytest.fixture(scope="module")
def deployed(anvil, devnet):
    return Driver.deploy(anvil, devnet, Terms(3, 100, 0, 0), sites=3)


@pytest.fixture
def d(deployed):
    with deployed.undone():
        yield deployed


@pytest.fixture
def fussy(anvil):
    """Wants a password or token, limits log ranges, and has a pre-London proof-of-authority chain's headers."""
    allowed = {"Bearer secret", "Basic " + base64.b64encode(b"user:secret").decode()}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["Authorization"] not in allowed:
                return self.send_error(401)
            query = call["params"][0] if call["method"] == "eth_getLogs" else None
            if query and int(query["toBlock"], 16) - int(query["fromBlock"], 16) >= LONGEST_RANGE:
                answer = {
                    "jsonrpc": "2.0",
                    "id": call["id"],
                    "error": {"code": -32005, "message": "too wide"},
                }
            else:
                answer = requests.post(anvil.rpc_url, json=call).json()
            if call["method"] == "eth_getBlockByNumber" and answer["result"]:
                answer["result"]["extraData"] = "0x" + "ab" * 400
                del answer["result"]["baseFeePerGas"]
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_fussy_endpoint_gives_the_same_history_and_takes_transactions(d, fussy):
    d.reach(Phase.COMMIT)
    for chain in (Chain(f"http://user:secret@{fussy}"), Chain(f"http://{fussy}", token="secret")):
        follower = ChainFollower(chain, d.admin.addresses)
        follower.poll()
        assert (follower.history.rounds, follower.history.members) == (d.history.rounds, d.history.members)
    assert Sender(chain, d.accounts[0]).send(new_account().address, value=1)["type"] == "0x0"
    with pytest.raises(Unreachable, match="credentials") as caught:
        Chain(f"http://user:wrong@{fussy}").head()
    assert "wrong" not in str(caught.value)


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
    d.call(1, "Rounds", "submit", 1, bytes(32), "")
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
