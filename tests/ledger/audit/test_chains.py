"""Headers, tries and signatures as real engines make them, among other people's transactions."""

from contextlib import contextmanager

import pytest
import rlp
from eth_utils import keccak, to_checksum_address

from tests.ledger.audit.cast import Cast
from tests.support.plain_chain import PlainChain, run_plain_chain
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.bundle import Bundle
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import from_hex, to_hex
from tocsin_ledger.ethereum.accounts import new_account
from tocsin_ledger.ethereum.encoding import encode_header
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.governance import changes
from tocsin_ledger.key_files import write_key
from tocsin_ledger.rules import interface
from tocsin_services import toolchain
from tocsin_services.processes import Children, free_port

FEE = 10**10
KINDS = [
    {"gasPrice": FEE},
    {"gasPrice": FEE, "accessList": [{"address": "0x" + "11" * 20, "storageKeys": ["0x" + "22" * 32]}]},
    {"maxFeePerGas": FEE, "maxPriorityFeePerGas": 1},
]
# Creation code that logs one byte, so that a block holds a stranger's event too.
LOGS = bytes.fromhex("60015fa0")


def send(cast, account, nonce, **fields):
    signed = account.sign_transaction({"chainId": cast.chain.id, "nonce": nonce, "gas": 10**6, **fields})
    cast.chain.request("eth_sendRawTransaction", to_hex(signed.raw_transaction))


def forwarder(cast, target):
    """A contract that passes every call on to `target`."""
    runtime = bytes.fromhex("365f5f375f5f365f5f73") + from_hex(target) + bytes.fromhex("5af100")
    creation = bytes([0x60, len(runtime), 0x80, 0x60, 9, 0x5F, 0x39, 0x5F, 0xF3]) + runtime
    return to_checksum_address(cast.admin.send(None, creation)["contractAddress"])


@contextmanager
def newest_fork(folder):
    """Anvil as a user starts it, with the headers and transactions of Ethereum's latest fork."""
    port, faucet = free_port(), new_account()
    chain = PlainChain(f"http://127.0.0.1:{port}", 31337, folder / "faucet.key")
    with Children(folder / "logs") as children:
        child = children.start("anvil", [*toolchain.anvil(), "--host", "127.0.0.1", "--port", str(port)])
        child.wait_until(lambda: "Listening on" in child.log.read_text())
        Chain(chain.rpc_url).request("anvil_setBalance", faucet.address, hex(10**27))
        write_key(chain.faucet_key, faucet.key)
        yield chain


@pytest.mark.parametrize("engine", ["anvil", "ganache"])
def test_shared_and_empty_blocks_and_every_kind_of_signature_pass(engine, devnet, tmp_path):
    with newest_fork(tmp_path) if engine == "anvil" else run_plain_chain(tmp_path / "chain", engine) as chain:
        cast = Cast(chain, devnet.ipfs_api)
        cast.play()
        stranger, members = cast.newcomer("stranger").sender.account, cast.federation.addresses.members
        cast.chain.request(*(("evm_setAutomine", False) if engine == "anvil" else ("miner_stop",)))
        for nonce, (kind, actor) in enumerate(zip(KINDS, cast.actors, strict=True)):
            account = actor.sender.account
            send(cast, stranger, nonce, data=LOGS, **kind)
            own = cast.chain.number("eth_getTransactionCount", account.address, "latest")
            send(
                cast,
                account,
                own,
                to=members,
                data=interface("Members").encode_call("announce", "peer"),
                **kind,
            )
        send(cast, stranger, 3, to=members, data=interface("Members").encode_call("leave"), **KINDS[0])
        if engine == "anvil":
            delegation = new_account().sign_authorization({"chainId": 0, "address": members, "nonce": 0})
            send(cast, stranger, 4, to=stranger.address, authorizationList=[delegation], **KINDS[2])
        else:
            send(cast, stranger, 4, to=stranger.address, **KINDS[2])
        for _ in range(4):
            cast.chain.request("evm_mine")
        path = cast.export(tmp_path / "ledger.zip")
        head = cast.chain.head()

    report = audit_bundle(path, expect_head=head.hash)
    assert (report.findings, report.notes, report.models) == ([], [], 1)
    assert report.anchor.block == head.number
    with Bundle(path) as bundle:
        assert [len(block.transactions) for block in bundle.blocks(head.number - 3)] == [8, 0, 0, 0]
        announced = [event for event in bundle.events() if event.name == "PeerAnnounced"]
    assert {event.sender for event in announced} == {actor.request.account for actor in cast.actors}
    assert all(21_000 < event.gas < 50_000 for event in announced)


def test_a_foreign_block_costs_only_its_header(new_cast, tmp_path):
    cast = new_cast()
    cast.admin.send(None, LOGS)
    with Bundle(cast.export(tmp_path / "ledger.zip")) as bundle:
        assert list(bundle.blocks())[-1].signed == []
    assert audit_bundle(tmp_path / "ledger.zip").ok


def test_a_stranger_cannot_fail_the_audit_with_bytes_that_the_contract_ignores(new_cast, tmp_path):
    cast = new_cast()
    cast.admin.send(
        cast.federation.addresses.rounds, interface("Rounds").encode_call("advance", 0, 0) + b"more"
    )
    assert cast.round.number == 1 and cast.audit(tmp_path).ok


def test_a_contract_may_move_a_round_on_and_be_the_admin(new_cast, tmp_path):
    cast = new_cast()
    addresses = cast.federation.addresses
    cast.admin.send(forwarder(cast, addresses.rounds), interface("Rounds").encode_call("advance", 0, 0))
    wallet = forwarder(cast, addresses.members)
    cast.approve(changes.propose_handover(cast.federation, wallet))
    cast.admin.send(wallet, interface("Members").encode_call("acceptAdmin"))
    assert (cast.round.number, cast.history.admin) == (1, wallet)
    report = cast.audit(tmp_path)
    assert report.ok and [note.rule for note in report.notes] == ["sender"]


@pytest.mark.parametrize("consensus", ["clique", "qbft", "ibft2"])
def test_a_proof_of_authority_header_is_kept_as_it_was_hashed(anvil, consensus):
    """Made up after Besu's codecs: no such chain runs here."""
    block = Chain(anvil.rpc_url).request("eth_getBlockByNumber", "0x0", False)
    fields = rlp.decode(encode_header(block))
    start, seals = [bytes(32), [new_account().key[:20]], []], [bytes(65)] * 3
    shown, hashed = {
        "clique": (bytes(97), bytes(97)),
        "qbft": (rlp.encode([*start, 2, seals]), rlp.encode([*start, 0, []])),
        "ibft2": (rlp.encode([*start, bytes(4), seals]), rlp.encode(start)),
    }[consensus]
    header = rlp.encode([*fields[:12], hashed, *fields[13:]])
    block |= {"extraData": to_hex(shown), "hash": to_hex(keccak(header))}
    assert encode_header(block) == header
    with pytest.raises(LedgerError, match="cannot prove"):
        encode_header(block | {"hash": to_hex(bytes(32))})
