"""What a bundle and a live federation have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from tocsin_ledger.blobs.blob import BlobSource
from tocsin_ledger.ethereum.abi import LedgerEvent
from tocsin_ledger.ethereum.blocks import Block, EventLog, Header, Transaction
from tocsin_ledger.ethereum.fields import Damaged
from tocsin_ledger.record.history import History
from tocsin_ledger.rules import for_version
from tocsin_ledger.terms import Addresses


@dataclass(frozen=True)
class Head:
    number: int
    hash: bytes


class Ledger(ABC):
    """Reads and does not judge: only the audit checks that events belong to their blocks."""

    addresses: Addresses
    blobs: BlobSource

    @property
    @abstractmethod
    def head(self) -> Head: ...

    @abstractmethod
    def blocks(self, first: int = 0) -> Iterator[Block]:
        """Every block from `first`, or from the federation's first if that is later, up to the head."""

    def events(self, first: int = 0) -> Iterator[LedgerEvent]:
        for block in self.blocks(first):
            yield from self.events_in(block)

    def events_in(self, block: Block) -> Iterator[LedgerEvent]:
        for transaction in block.transactions:
            for _, event in self.events_of(block.header, transaction):
                yield event

    def events_of(self, header: Header, transaction: Transaction) -> list[tuple[str, LedgerEvent]]:
        """Each with the name of the contract that emitted it."""
        emitters = self.addresses.emitters()

        def decode(log: EventLog) -> LedgerEvent:
            abi = for_version(self.addresses.version).interface(emitters[log.address])
            event = abi.decode_event(log.topics, log.data, header.number, transaction.hash)
            return LedgerEvent(
                event.name,
                event.args,
                event.block,
                event.transaction,
                header.time,
                transaction.sender,
                transaction.gas,
            )

        return [(emitters[log.address], decode(log)) for log in transaction.logs() if log.address in emitters]

    def history(self, keep: int | None = None) -> History:
        history = History(self.addresses, keep)
        for event in self.events():
            history.apply(event)
        if not hasattr(history, "terms"):
            raise Damaged("The record does not hold the federation's deployment.")
        return history
