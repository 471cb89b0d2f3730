"""What a member checks for itself rather than believe of its RPC endpoint, which may be the admin's.

An endpoint that could invent a key, or cohort partners, could read a single site's update. So the founders
and the first key must be those that the member was invited to, and each later key or member must carry the
signatures of a keyholder majority. The audit checks everything else, afterwards.
"""

import hashlib

from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.abi import Event, to_hex
from tocsin_ledger.ethereum.encoding import encode_transaction
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.ethereum.transactions import SignedTransaction
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Key
from tocsin_ledger.rules import for_version
from tocsin_ledger.terms import Change, Proposal

_FOUNDING_EVENTS = {"Deployed", "MemberAdmitted", "KeySet"}


def signed_transaction(chain: Chain, block: int, digest: bytes) -> SignedTransaction:
    """From its block, because some nodes forget where old transactions are."""
    found = chain.request("eth_getBlockByNumber", hex(block), True)
    for transaction in found["transactions"] if found else ():
        if transaction["hash"] == to_hex(digest):
            return SignedTransaction(encode_transaction(transaction))
    raise Unreachable(f"The chain at {chain.name} does not show a transaction of block {block}.")


class Founding:
    """A fingerprint of the contracts, the charter, the founders and the first key."""

    def __init__(self) -> None:
        self._digest, self._complete = hashlib.sha256(b"tocsin founding 1\n"), False

    def add(self, event: Event) -> None:
        if event.name in _FOUNDING_EVENTS and not self._complete:
            self._digest.update(ascii((event.name, sorted(event.args.items()))).encode())
            self._complete = event.name == "KeySet"

    @property
    def fingerprint(self) -> str:
        return self._digest.hexdigest()


class Consent:
    """Sees each event of one history before it is applied, and raises at one that nobody agreed to."""

    def __init__(self, chain: Chain, history: History, founding: str | None) -> None:
        """`founding` is the fingerprint to expect, if one is known."""
        self._chain, self._history, self._expected = chain, history, founding
        self.founding = Founding()
        self._last_proposal = -1

    def check(self, event: Event) -> None:
        args, key = event.args, self._history.key
        if event.name == "ChangeProposed":
            self._require(args["proposal"] > self._last_proposal, event, "a proposal that was made before")
            self._last_proposal = args["proposal"]
        elif key is None:
            self.founding.add(event)
            if event.name == "KeySet":
                self._require(
                    self._expected in (None, self.founding.fingerprint),
                    event,
                    "other founders or another first key",
                )
        elif event.name == "ChangeApproved":
            self._require(self._is_signed(event, key), event, "an approval that no keyholder signed")
        elif event.name == "KeySet":
            wanted = (args["modulus"], args["keyholders"])
            agreed = any(p.fields()[:2] == wanted for p in self._approved(Change.NEW_KEY, key))
            self._require(agreed, event, "a key that the keyholders did not approve")
        elif event.name == "MemberAdmitted":
            wanted = (args["account"].lower(), args["encryption_key"])
            agreed = any((p.fields()[0], p.fields()[3]) == wanted for p in self._approved(Change.ADMIT, key))
            known = self._history.member_of(args["account"])
            numbered = args["member"] == (known.number if known else len(self._history.members))
            self._require(agreed and numbered, event, "a member that the keyholders did not approve")
        else:
            self._require(event.name != "Deployed", event, "a second deployment")

    def _approved(self, change: Change, key: Key) -> list[Proposal]:
        proposals = self._history.proposals.values()
        return [p for p in proposals if p.change is change and p.approvals.bit_count() >= key.threshold]

    def _is_signed(self, event: Event, key: Key) -> bool:
        history, site = self._history, event.args["keyholder"]
        proposal = history.proposals.get(event.args["proposal"])
        if proposal is None or not key.keyholders >> site & 1:
            return False
        signed = signed_transaction(self._chain, event.block, event.transaction)
        return (
            signed.sender == history.members[site].account
            and signed.to == history.addresses.members.lower()
            and signed.chain_id in (None, history.addresses.chain_id)
            and signed.data.startswith(
                for_version(history.addresses.version)
                .interface("Members")
                .encode_call("approve", proposal.number, proposal.digest)
            )
        )

    def _require(self, condition: bool, event: Event, what: str) -> None:
        if not condition:
            raise LedgerError(
                f"The chain at {self._chain.name} cannot be trusted: block {event.block} shows {what}."
            )
