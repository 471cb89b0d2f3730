import contextlib
import socket
from urllib.parse import urlsplit

import pytest
import requests
import rlp
from eth_account import Account
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.chains import ask, call, faucet, nonce_of, post, sign, transact
from tocsin_ledger.ethereum.fields import Damaged
from tocsin_ledger.ethereum.transactions import SignedTransaction
from tocsin_services.devnet.rpc_proxy import MAX_BATCH, MAX_REQUEST_BYTES

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=60)
PING = {"jsonrpc": "2.0", "id": 7, "method": "eth_chainId", "params": []}
ENDLESS = "0x5b5f56"


def test_only_the_faucet_has_money_and_nobody_is_unlocked(devnet):
    assert call(devnet.rpc_url, "eth_accounts") == []
    first_test_account = "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266"
    assert call(devnet.rpc_url, "eth_getBalance", first_test_account, "latest") == "0x0"
    assert int(call(devnet.rpc_url, "eth_getBalance", faucet(devnet).address, "latest"), 16) > 10**24
    assert int(call(devnet.rpc_url, "eth_getBlockByNumber", "latest", False)["gasLimit"], 16) > 2**24


@pytest.mark.parametrize(
    "method",
    [
        "anvil_impersonateAccount",
        "anvil_setBalance",
        "anvil_reset",
        "hardhat_setStorageAt",
        "evm_mine",
        "evm_revert",
        "eth_sendTransaction",
        "eth_sendUnsignedTransaction",
        "eth_sign",
        "eth_newFilter",
        "debug_traceCall",
    ],
)
def test_calls_that_rewrite_the_chain_are_refused_alone_and_in_a_batch(devnet, method):
    assert ask(devnet.rpc_url, method)["error"]["code"] == -32601
    allowed, refused = post(devnet.rpc_url, [PING, PING | {"id": "x", "method": method}]).json()
    assert (allowed["id"], int(allowed["result"], 16)) == (7, devnet.chain_id)
    assert (refused["id"], refused["error"]["code"]) == ("x", -32601)


def test_web_pages_reach_neither_the_chain_nor_ipfs(devnet):
    page = {"Origin": "https://example.org"}
    assert post(devnet.rpc_url, PING, headers=page).status_code == 403
    assert post(devnet.rpc_url, PING, headers={"Content-Type": "text/plain"}).status_code == 415
    ipfs = f"http://127.0.0.1:{devnet.ipfs_api.rpartition('/')[2]}/api/v0/id"
    assert post(ipfs, None).ok and post(ipfs, None, headers=page).status_code == 403


def test_oversized_requests_are_refused_before_they_arrive(devnet):
    with socket.create_connection(("127.0.0.1", urlsplit(devnet.rpc_url).port), timeout=30) as link:
        link.sendall(
            b"POST / HTTP/1.1\r\nHost: x\r\n"
            b"Content-Type: application/json\r\nContent-Length: 9999999999\r\n\r\n"
        )
        assert b" 413 " in link.recv(100)
    unsized = iter([b" " * MAX_REQUEST_BYTES, b"{}"])
    headers = {"Content-Type": "application/json"}
    assert requests.post(devnet.rpc_url, data=unsized, headers=headers, timeout=30).status_code == 413
    assert "a batch holds" in post(devnet.rpc_url, [PING] * (MAX_BATCH + 1)).json()["error"]["message"]


def test_an_endless_call_runs_out_of_gas(devnet):
    assert "error" in ask(devnet.rpc_url, "eth_call", {"data": ENDLESS, "gas": hex(2**62)}, "latest")


def test_a_revert_keeps_its_data(devnet):
    reverts_with_42 = "0x602a5f5260205ffd"
    error = ask(devnet.rpc_url, "eth_call", {"data": reverts_with_42}, "latest")["error"]
    assert int(error["data"], 16) == 42


def test_a_repeated_read_sees_each_new_block(devnet):
    payee = Account.create().address
    for paid in (1, 2):
        transact(devnet.rpc_url, faucet(devnet), to=payee, value=1)
        assert [call(devnet.rpc_url, "eth_getBalance", payee, "latest") for _ in "12"] == [hex(paid)] * 2


@pytest.mark.parametrize(
    ("skip", "fields", "cause"),
    [(1, {}, "nonce too high"), (0, {"chainId": 1}, "not signed for chain"), (0, {"value": 10**30}, "funds")],
)
def test_a_refused_transaction_changes_nothing(devnet, skip, fields, cause):
    journal = devnet.faucet_key.with_name("chain.journal")
    before, account = journal.read_bytes(), faucet(devnet)
    raw = sign(account, nonce_of(devnet.rpc_url, account) + skip, **fields)
    assert cause in ask(devnet.rpc_url, "eth_sendRawTransaction", raw)["error"]["message"]
    assert journal.read_bytes() == before


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(st.characters(), max_size=6)
    | st.sampled_from(["latest", "0x", "0x1", "0xc0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["gas", "id", "to"]), inner),
    max_leaves=6,
)
METHODS = st.sampled_from(["eth_call", "eth_getLogs", "eth_sendRawTransaction", "eth_feeHistory"])


@SEEDED
@given(JSON | st.fixed_dictionaries({"id": JSON, "method": METHODS, "params": st.lists(JSON, max_size=3)}))
def test_any_json_gets_a_json_rpc_answer(devnet, body):
    answer = post(devnet.rpc_url, [body]).json()[0]
    assert ("error" in answer) != ("result" in answer)


@SEEDED
@given(st.integers(1, 2**255), st.integers(0, 2**40), st.binary(max_size=80), st.integers(0, 2))
def test_sender_nonce_and_hash_agree_with_eth_account(key, nonce, data, kind):
    account = Account.from_key(key.to_bytes(32))
    fees = [
        {"gasPrice": 9},
        {"gasPrice": 9, "accessList": []},
        {"maxFeePerGas": 9, "maxPriorityFeePerGas": 1},
    ]
    signed = account.sign_transaction({"nonce": nonce, "data": data, "gas": 1, "chainId": 31337} | fees[kind])
    ours = SignedTransaction(bytes(signed.raw_transaction))
    assert (ours.sender, ours.nonce, ours.hash) == (account.address, nonce, signed.hash)


@SEEDED
@given(st.integers(0, 8), st.binary(max_size=40) | st.lists(st.binary(max_size=2), max_size=2))
def test_a_changed_transaction_is_refused_or_no_longer_the_senders(position, value):
    account = Account.from_key(b"\x01" * 32)
    fields = rlp.decode(bytes.fromhex(sign(account, 3)[2:]))
    changed = [*fields[:position], value, *fields[position + 1 :]]
    sender = None
    with contextlib.suppress(Damaged):
        sender = SignedTransaction(rlp.encode(changed)).sender
    assert (sender == account.address) == (changed == fields)
