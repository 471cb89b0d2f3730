"""Finds a federation on a chain, and keeps its history up to date."""

import logging
from collections.abc import Iterator

from eth_utils.address import to_checksum_address

from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.abi import Event, Interface, from_hex
from tocsin_ledger.ethereum.rpc import BlockSummary, Chain
from tocsin_ledger.member.endpoint_checks import Consent, signed_transaction
from tocsin_ledger.record.history import History
from tocsin_ledger.rules import VERSIONS, for_version
from tocsin_ledger.terms import Addresses

log = logging.getLogger(__name__)


def locate(chain: Chain, contract: str) -> Addresses:
    """The federation at `contract`, once all four of its contracts have proved to be Tocsin's."""
    runtime = chain.code(contract)
    # Code of no version is refused below, as not the newest's.
    matching = (number for number, rules in VERSIONS.items() if rules.interface("Rounds").runtime == runtime)
    version = next(matching, max(VERSIONS))
    interface = for_version(version).interface

    def check(name: str, address: str) -> str:
        code = chain.code(address)
        if not code:
            raise LedgerError(f"The chain at {chain.name} has no contract at {address}.")
        if code != interface(name).runtime:
            raise LedgerError(
                f"The code at {address} is not the {name} contract of a release that this one knows."
            )
        return address

    def parts(name: str, address: str) -> dict[str, str]:
        abi: Interface = interface(name)
        return abi.decode_result("parts", chain.call(check(name, address), abi.encode_call("parts")))

    rounds = parts("Rounds", contract)
    members = parts("Members", rounds["members"])
    addresses = Addresses(
        chain_id=chain.id,
        rounds=to_checksum_address(contract),
        members=rounds["members"],
        rules=check("Rules", rounds["rules"]),
        alerts=check("Alerts", members["alerts"]),
        first_block=int(members["first_block"]),
        version=version,
    )
    # Another constructor could leave the right code behind, over storage that names other keyholders.
    for name, address in (("Members", addresses.members), ("Rounds", addresses.rounds)):
        first = next(chain.logs([address], addresses.first_block, chain.head().number), None)
        creation = first and signed_transaction(
            chain, int(first["blockNumber"], 16), from_hex(first["transactionHash"])
        )
        if not (
            creation
            and creation.created == address.lower()
            and creation.data.startswith(interface(name).bytecode)
        ):
            raise LedgerError(f"The {name} contract at {address} was not created by a release's code.")
    return addresses


def read_events(chain: Chain, addresses: Addresses, first: int, last: int) -> Iterator[Event]:
    emitters, interface = addresses.emitters(), for_version(addresses.version).interface
    for entry in chain.logs(list(emitters), first, last):
        yield interface(emitters[entry["address"].lower()]).decode_event(
            [from_hex(topic) for topic in entry["topics"]],
            from_hex(entry["data"]),
            int(entry["blockNumber"], 16),
            from_hex(entry["transactionHash"]),
        )


class ChainFollower:
    """`history` becomes a new object whenever the chain has replaced a block that was already read."""

    def __init__(
        self,
        chain: Chain,
        addresses: Addresses,
        *,
        confirmations: int = 0,
        founding: str | None = None,
        keep: int | None = None,
        wary: bool = True,
    ):
        """An auditor is not `wary`: it reads on past a forged key or member, so as to report it."""
        self.chain = chain
        self.history = History(addresses, keep)
        self.consent = Consent(chain, self.history, founding)
        self.head: BlockSummary | None = None
        """The last block read."""
        self._confirmations = confirmations
        self._founding, self._keep, self._wary = founding, keep, wary

    def poll(self) -> bool:
        """Reads what is new, and says whether there was anything."""
        target: BlockSummary | None = self.chain.head()
        if target and self._confirmations:
            target = self.chain.block(max(target.number - self._confirmations, 0))
        if target is None:
            raise Unreachable("The chain lost a block while it was being read.")
        if self.head and self.head.hash == target.hash:
            return False
        if self.head and target.parent != self.head.hash and not self._holds(self.head):
            log.warning("The chain was rolled back past block %d; reading it again.", self.head.number)
            self.head = None

        history, consent, changed = self.history, self.consent, False
        if self.head:
            events: Iterator[Event] = iter(
                list(read_events(self.chain, history.addresses, self.head.number + 1, target.number))
            )
        else:
            history = History(history.addresses, self._keep)
            consent = Consent(self.chain, history, self._founding)
            events = read_events(self.chain, history.addresses, history.addresses.first_block, target.number)
        # If this is cut short, the next poll starts again. If the chain changed under it, the next poll
        # finds that `target` is gone.
        self.head = None
        for event in events:
            if self._wary:
                consent.check(event)
            history.apply(event)
            changed = True
        if not hasattr(history, "terms"):
            raise Unreachable(f"The chain at {self.chain.name} does not show the federation's deployment.")
        self.history, self.consent, self.head = history, consent, target
        return changed

    def _holds(self, block: BlockSummary) -> bool:
        found = self.chain.block(block.number)
        return found is not None and found.hash == block.hash
