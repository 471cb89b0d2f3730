"""The habits of geth and Besu, in their own words, through a stand-in before a real Anvil."""

import base64

import pytest
import rlp
from eth_utils import keccak

from tests.ledger.endpoint.stand_in import fault
from tocsin_ledger.audit import audit_bundle, audit_ledger
from tocsin_ledger.bundle import LiveLedger, export_bundle
from tocsin_ledger.errors import LedgerError, Refused, Unreachable
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.ethereum.encoding import encode_header
from tocsin_ledger.ethereum.rpc import MAX_LOG_RANGE, Chain
from tocsin_ledger.key_files import write_secret
from tocsin_ledger.member.gas import MAX_GAS
from tocsin_ledger.member.sender import Sender

GWEI, ETHER = 10**9, 10**18
# A contract that writes as many fresh slots as the first word of its calldata says, at 22,100 gas each.
WRITER = "0x5f35" + "5b8015601357" + "60018155" + "60019003" + "600256" + "5b00"


@pytest.fixture
def sender(lab, endpoint):
    return Sender(Chain(endpoint.url), lab.admin.account, stuck_seconds=2)


def same_history(directory, lab):
    history = directory.federation(keep=None).history
    return (history.rounds, history.members) == (lab.history.rounds, lab.history.members)


def offered(lab, receipt):
    found = lab.federation.chain.request("eth_getTransactionByHash", receipt["transactionHash"])
    return int(found["gas"], 16), int(found["maxFeePerGas"], 16)


def test_a_node_that_forgot_its_transaction_hashes_is_audited_and_exported(endpoint, site, tmp_path):
    for method in ("eth_getTransactionReceipt", "eth_getTransactionByHash"):
        endpoint.methods[method] = lambda _: None
    federation = site(0).federation()
    assert audit_ledger(LiveLedger(federation)).ok
    export_bundle(federation, tmp_path / "ledger.zip")
    assert audit_bundle(tmp_path / "ledger.zip").ok


def test_a_node_without_block_receipts_is_asked_by_hash(endpoint, site):
    endpoint.refuse("eth_getBlockReceipts", "The method eth_getBlockReceipts does not exist/is not available")
    assert audit_ledger(LiveLedger(site(0).federation())).ok
    endpoint.methods["eth_getTransactionReceipt"] = lambda _: None
    with pytest.raises(Unreachable, match="lacks receipts"):
        audit_ledger(LiveLedger(site(0).federation()))


def test_a_payment_is_made_once_while_the_node_builds_its_index(lab, endpoint, sender):
    endpoint.refuse("eth_getTransactionReceipt", "transaction indexing is in progress")
    payee = new_account().address
    assert sender.send(payee, value=7)["status"] == "0x1"
    assert lab.federation.chain.balance(payee) == 7


def test_a_payment_to_an_account_with_code_gets_the_gas_that_it_needs(lab, sender):
    payee = new_account().address
    lab.federation.chain.request("anvil_setCode", payee, "0x60015f55")
    assert int(sender.send(payee, value=7)["gasUsed"], 16) > 40_000


def test_a_call_leaves_room_in_a_small_block(lab, endpoint, site):
    endpoint.alter("eth_getBlockByNumber", lambda block: block | {"gasLimit": hex(MAX_GAS)})
    assert 8 * offered(lab, site(4).federation().call("Members", "rest", True))[0] <= MAX_GAS


@pytest.mark.parametrize("gwei", [30, 300, 9000])
def test_a_call_stays_under_the_fee_cap(lab, site, gwei):
    chain, directory = lab.federation.chain, site(4)
    chain.request("anvil_setBalance", directory.account.address, hex(ETHER))
    chain.request("anvil_setNextBlockBaseFeePerGas", hex(gwei * GWEI))
    chain.request("evm_mine")
    gas, fee = offered(lab, directory.federation().call("Members", "rest", True))
    assert fee > gwei * GWEI * 3 // 4
    assert gas * fee <= ETHER


def test_a_call_that_turns_out_dearer_than_its_estimate_is_sent_again(lab, endpoint, sender):
    writer = new_account().address
    lab.federation.chain.request("anvil_setCode", writer, WRITER)
    endpoint.methods["eth_estimateGas"] = lambda *_: hex(50_000)
    assert int(sender.send(writer, (300).to_bytes(32))["gasUsed"], 16) > 6_000_000
    with pytest.raises(Refused):
        sender.send(writer, (2000).to_bytes(32))


def test_a_call_that_a_rival_made_wrong_is_refused_with_the_contracts_reason(lab, endpoint, site):
    federation = site(5).federation()
    federation.call("Members", "leave")

    def stale(*_):
        del endpoint.methods["eth_estimateGas"]
        return hex(50_000)

    endpoint.methods["eth_estimateGas"] = stale
    with pytest.raises(Refused, match="not a member"):
        federation.call("Members", "leave")


def test_following_and_sending_take_two_round_trips(lab, endpoint, site):
    reader, writer = site(0).federation(), site(4).federation()
    for resting in (True, False, True):
        endpoint.requests.clear()
        writer.call("Members", "rest", resting)
    # Anvil mines just after it has answered, so the receipt can take more.
    assert "eth_sendRawTransaction" in endpoint.requests[1]
    endpoint.requests.clear()
    assert reader.poll()
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize("body", ["invalid host specified\n", {"message": "Host not authorized."}])
def test_a_host_allowlist_is_named(endpoint, body):
    endpoint.gate = lambda *_: (403, body)
    with pytest.raises(Unreachable, match="--host-allowlist"):
        Chain(endpoint.url).head()


def test_a_password_or_token_is_sent_and_never_shown(endpoint):
    allowed = {"Bearer secret", "Basic " + base64.b64encode(b"user:s@cret").decode()}
    endpoint.gate = lambda _, headers, body: None if headers["Authorization"] in allowed else (401, "")
    assert (
        Chain(endpoint.url.replace("//", "//user:s%40cret@")).head()
        == Chain(endpoint.url, token="secret").head()
    )
    with pytest.raises(Unreachable, match="credentials") as caught:
        Chain(endpoint.url.replace("//", "//user:wrong@")).head()
    assert "wrong" not in str(caught.value)


@pytest.mark.parametrize("status", [401, 200])
def test_besus_login_is_repeated_when_its_token_expires(lab, endpoint, site, status):
    tokens = ["expired"]

    def besu(path, headers, body):
        if path == "/login":
            assert body == {"username": "user", "password": "secret"}
            tokens.append(f"token-{len(tokens)}")
            return 200, {"token": tokens[-1]}
        refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": -40100, "message": "Unauthorized"}}
        return None if headers["Authorization"] == f"Bearer {tokens[-1]}" else (status, refusal)

    directory, endpoint.gate = site(4), besu
    directory.change_settings(ledger={"rpc_url": endpoint.url.replace("//", "//user:secret@")})
    federation = directory.federation()
    tokens.append("expired")
    federation.call("Members", "rest", True)
    assert lab.history.members[4].resting
    assert tokens == ["expired", "token-1", "expired", "token-3"]


def test_a_token_file_that_was_replaced_is_read_again(endpoint, site):
    directory = site(4)
    write_secret(directory.rpc_token, b"old")
    chain = directory.chain()
    endpoint.gate = lambda _, headers, body: None if headers["Authorization"] == "Bearer new" else (401, "")
    with pytest.raises(Unreachable, match="credentials"):
        chain.head()
    write_secret(directory.rpc_token, b"new")
    assert chain.head()


@pytest.mark.parametrize("which", ["latest", "numbered"])
@pytest.mark.parametrize("shown", [None, {}, {"number": 7}, "0x"])
def test_a_missing_block_is_waited_for(lab, endpoint, site, which, shown):
    federation = site(0).federation()
    site(4).federation().call("Members", "rest", True)
    endpoint.methods["eth_getBlockByNumber"] = lambda number, whole: (
        shown
        if (number == "latest") == (which == "latest")
        else endpoint.real.request("eth_getBlockByNumber", number, whole)
    )
    with pytest.raises(Unreachable):
        federation.poll()
    endpoint.methods.clear()
    assert federation.poll()
    assert federation.history.members[4].resting


def test_the_log_range_shrinks_to_a_limit_and_grows_back_after_an_error(lab, endpoint, site):
    widths, most = [], lambda: 3

    def logs(query):
        widths.append(int(query["toBlock"], 16) - int(query["fromBlock"], 16) + 1)
        if widths[-1] > most():
            raise fault("Requested range exceeds maximum RPC range limit", -32005)
        return endpoint.real.request("eth_getLogs", query) if most() == 3 else []

    endpoint.methods["eth_getLogs"] = logs
    assert same_history(site(0), lab)
    widths.clear()
    most = lambda: 1 if len(widths) < 12 else MAX_LOG_RANGE  # noqa: E731
    list(Chain(endpoint.url).logs([], 1, 20_000))
    assert min(widths) == 1
    assert widths[-2] == MAX_LOG_RANGE


@pytest.mark.parametrize("most", [1, 5])
def test_an_endpoint_that_limits_batches_gives_the_same_history(lab, endpoint, site, most):
    error = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32600, "message": "batch too large"}}
    # geth answers with a list of one error, and Besu with the error alone.
    refusal = (200, [error] if most > 1 else error)
    endpoint.gate = lambda _, __, body: refusal if isinstance(body, list) and len(body) > most else None
    site(4).federation().call("Members", "rest", True)
    assert same_history(site(0), lab)


def test_a_chain_before_london_with_long_extra_data_takes_transactions(lab, endpoint, site, sender):
    endpoint.alter(
        "eth_getBlockByNumber", lambda block: block | {"extraData": "0x" + "ab" * 400, "baseFeePerGas": None}
    )
    assert same_history(site(0), lab)
    assert sender.send(new_account().address, value=1)["type"] == "0x0"


@pytest.mark.parametrize("name", ["blockAccessListHash", "balHash"])
def test_a_header_of_amsterdam_is_proved(endpoint, name):
    later = {"blobGasUsed": "0x0", "excessBlobGas": "0x0", "parentBeaconBlockRoot": "0x" + "01" * 32}
    later |= {"requestsHash": "0x" + "02" * 32, name: "0x" + "03" * 32, "slotNumber": "0x1234"}
    block = endpoint.real.request("eth_getBlockByNumber", "latest", False)
    header = rlp.encode(
        [*rlp.decode(encode_header(block))[:17], 0, 0, *(bytes([n]) * 32 for n in (1, 2, 3)), 0x1234]
    )
    endpoint.alter("eth_getBlockByNumber", lambda block: block | later | {"hash": to_hex(keccak(header))})
    shown = Chain(endpoint.url).request("eth_getBlockByNumber", "latest", False)
    assert encode_header(shown) == header
    with pytest.raises(LedgerError, match="cannot prove"):
        encode_header(shown | {"slotNumber": "0x1"})
