"""Founding a federation and changing it: the admin's calls, and what its proposals mean."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any

from eth_abi import abi as codec
from eth_utils.address import to_checksum_address

from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.blobs.ipfs import Ipfs
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.governance.ceremony import Ceremony, fetch_ceremony, fetch_share
from tocsin_ledger.governance.join_request import JoinRequest
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.sender import MAX_GAS, Sender
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.history import History, public_key
from tocsin_ledger.record.types import Key
from tocsin_ledger.rounds.checkpoints import Weights, encode_checkpoint
from tocsin_ledger.rules import interface
from tocsin_ledger.terms import PROPOSAL_TYPES, Change, Proposal, Role, Terms, bitmap_of, sites_of, words

# A member must hold the price of the largest transaction, and this many times that pays for months of rounds.
ALLOWANCE_TRANSACTIONS = 100


def deploy(
    sender: Sender,
    ipfs: Ipfs,
    *,
    charter: Charter,
    weights: Weights,
    terms: Terms,
    founders: Sequence[JoinRequest],
    ceremony: Ceremony,
    predecessor: str = "",
) -> Federation:
    """Founders are numbered in the order given. The key comes last: it ends the admin's sole rule."""

    def create(name: str, *arguments: Any) -> str:
        return to_checksum_address(
            sender.send(None, interface(name).encode_creation(*arguments))["contractAddress"]
        )

    first = ipfs.put(encode_checkpoint(weights))
    members, rules = create("Members"), create("Rules")
    origin = (first.hash, first.cid, predecessor)
    rounds = create("Rounds", members, rules, astuple(terms), charter.model_dump_json(), origin)
    federation = Federation(sender.chain, ipfs, rounds, sender.account)
    for request in founders:
        propose_admission(federation, request)
    propose_key(federation, ceremony)
    return federation


def top_up(sender: Sender, accounts: Iterable[str]) -> dict[str, int]:
    """Brings each account that is under half its allowance up to it, and returns the wei sent to each."""
    allowance = ALLOWANCE_TRANSACTIONS * MAX_GAS * sender.chain.number("eth_gasPrice")
    sent = {}
    for account in accounts:
        if 2 * (balance := sender.chain.balance(account)) < allowance:
            sender.send(account, value=allowance - balance)
            sent[account] = allowance - balance
    return sent


def propose(federation: Federation, change: Change, data: bytes = b"") -> int:
    """The proposal's number."""
    receipt = federation.call("Members", "propose", change, data)
    federation.poll()
    return int(receipt["logs"][0]["topics"][1], 16)


def propose_admission(federation: Federation, request: JoinRequest) -> int:
    return propose(federation, Change.ADMIT, request.abi_encoded())


def propose_removal(federation: Federation, member: int) -> int:
    return propose(federation, Change.REMOVE, codec.encode(["uint8"], [member]))


def propose_handover(federation: Federation, account: str) -> int:
    return propose(federation, Change.HANDOVER, codec.encode(["address"], [account]))


def propose_key(federation: Federation, ceremony: Ceremony) -> int:
    numbers = {member.account: member.number for member in federation.history.members.values()}
    holders = [numbers.get(account, -1) for account in ceremony.shares]
    if -1 in holders or holders != sorted(holders):
        raise LedgerError("The key ceremony was held for other members; run `tocsin keygen` again.")
    blob = federation.ipfs.put(ceremony.to_bytes())
    fields = (ceremony.modulus, bitmap_of(holders), blob.hash, blob.cid.encode())
    return propose(federation, Change.NEW_KEY, codec.encode([PROPOSAL_TYPES[Change.NEW_KEY]], [fields]))


def approve(federation: Federation, number: int, encryption_key: bytes) -> None:
    """A key that cannot be used would stop every round, so a keyholder tries it first."""
    history, me = federation.history, federation.me
    if (proposal := history.proposals.get(number)) is None:
        raise LedgerError(f"Proposal {number} is not open; `tocsin status` lists those that are.")
    if proposal.change is Change.NEW_KEY:
        key = proposed_key(history, proposal)
        ceremony = fetch_ceremony(federation.ipfs, key)
        if [history.members[site].account for site in sites_of(key.keyholders)] != list(ceremony.shares):
            raise LedgerError("The ceremony of the proposed key does not hold a share for each keyholder.")
        public_key(key)
        if key.keyholders >> me.number & 1:
            fetch_share(federation.ipfs, key, me.number, me.account, encryption_key)
        federation.ipfs.pin([key.ceremony])
    federation.call("Members", "approve", number, proposal.digest)
    federation.poll()


def proposed_key(history: History, proposal: Proposal) -> Key:
    modulus, keyholders, digest, cid = proposal.fields()
    return Key(len(history.keys) + 1, modulus, keyholders, Blob(digest, cid.decode(errors="replace")))


def describe(history: History, proposal: Proposal) -> str:
    """What a keyholder would be approving. It holds names that members chose."""
    match proposal.change:
        case Change.ADMIT:
            account, role, name, *_ = proposal.fields()
            return f"admit {name.decode(errors='replace')} ({to_checksum_address(account)}) as {words(Role(role))}"
        case Change.REMOVE:
            return f"remove {history.name(proposal.fields()[0])}"
        case Change.HANDOVER:
            return f"hand the admin role to {to_checksum_address(proposal.fields()[0])}"
        case Change.NEW_KEY:
            key = proposed_key(history, proposal)
            holders = ", ".join(map(history.name, sites_of(key.keyholders)))
            return f"use a new {8 * len(key.modulus)}-bit key, held by {holders}"
    return f"{words(proposal.change)} the federation"
