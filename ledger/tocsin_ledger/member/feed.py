"""Fetches a federation's new events, each with the signed transaction and the block that the endpoint shows.

Logs say which blocks matter, so a chain's empty blocks cost nothing. Receipts and headers' roots are not
fetched: whoever can invent events can invent those too, and only signatures bind it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.blocks import EventLog
from tocsin_ledger.ethereum.encoding import Json, encode_transaction
from tocsin_ledger.ethereum.endpoint import RpcError
from tocsin_ledger.ethereum.rpc import BATCH_BLOCKS, BlockSummary, Chain, block_call, logs_call
from tocsin_ledger.terms import Addresses


@dataclass(frozen=True)
class ShownTransaction:
    hash: bytes
    signed: bytes
    logs: list[EventLog]


@dataclass(frozen=True)
class ShownBlock:
    number: int
    hash: bytes
    time: int
    transactions: list[ShownTransaction]


class Feed:
    """The blocks after `last`, a number and a hash, up to `target`. A few blocks take one round trip."""

    def __init__(
        self, chain: Chain, addresses: Addresses, last: tuple[int, bytes] | None, target: BlockSummary
    ) -> None:
        self._chain, self._addresses, self._emitters = chain, addresses, list(addresses.emitters())
        self.first, self._target = last[0] + 1 if last else addresses.first_block, target.number
        self._logs: list[Json] | None = None
        self._blocks: dict[int, Json] = {}
        if self._target < self.first:
            self.follows = last in (None, (target.number, target.hash))
            """False if the chain no longer holds `last`."""
            return
        numbers = range(self.first, target.number + 1)
        if len(numbers) <= BATCH_BLOCKS:
            calls = [block_call(number, True) for number in numbers]
            logs, *blocks = chain.batch([logs_call(self._emitters, self.first, target.number), *calls])
            self._logs = logs if isinstance(logs, list) else None
            self._blocks = {
                n: b for n, b in zip(numbers, blocks, strict=True) if b and not isinstance(b, RpcError)
            }
        self.follows = not last or chain.summary(next(self._whole([self.first]))).parent == last[1]

    def blocks(self, *, signed: bool, founded: bool) -> Iterator[ShownBlock]:
        """Without `signed`, a block has no time and its transactions no bytes."""
        ranges = (
            self._chain.logs(self._emitters, self.first, self._target)
            if self._logs is None
            else [(self.first, self._target, self._logs)]
        )
        for first, last, logs in ranges:
            with self._chain.parsing(f"blocks {first} to {last}"):
                by_block = {
                    number: list(some)
                    for number, some in groupby(sorted(logs, key=_place), lambda log: _place(log)[0])
                    if first <= number <= last
                }
                if not signed:
                    yield from (self._unsigned(number, some) for number, some in by_block.items())
                    continue
                # Creating a contract may leave no log, so until the last is created every block counts.
                founding = range(0) if founded else range(first, self._deployment(by_block, last + 1))
                founded = founding.stop <= last
                numbers = sorted({*founding, *by_block})
                for number, block in zip(numbers, self._whole(numbers), strict=True):
                    creations = not founded or number <= founding.stop
                    yield self._signed(number, block, by_block.get(number, []), creations)

    def _deployment(self, by_block: dict[int, list[Json]], otherwise: int) -> int:
        rounds = self._addresses.rounds.lower()
        found = (n for n, logs in by_block.items() if any(log["address"].lower() == rounds for log in logs))
        return next(found, otherwise)

    def _whole(self, numbers: Sequence[int]) -> Iterator[Json]:
        fetched = self._chain.whole_blocks([number for number in numbers if number not in self._blocks])
        return (self._blocks.get(number) or next(fetched) for number in numbers)

    def _signed(self, number: int, block: Json, logs: list[Json], creations: bool) -> ShownBlock:
        if any(log["blockHash"] != block["hash"] for log in logs):
            raise Unreachable("The chain changed while it was being read; try again.")
        by_index, shown = _by_transaction(logs), []
        for index, transaction in enumerate(block["transactions"]):
            digest = from_hex(transaction["hash"])
            if own := by_index.pop(index, None):
                shown.append(ShownTransaction(digest, encode_transaction(transaction), list(map(_log, own))))
            elif creations and not transaction.get("to"):
                with suppress(LedgerError):  # A stranger's, of a type that is not known.
                    shown.append(ShownTransaction(digest, encode_transaction(transaction), []))
        if by_index:
            raise LedgerError(
                f"The chain at {self._chain.name} cannot be trusted. Block {number} has an event of no transaction."
            )
        return ShownBlock(number, from_hex(block["hash"]), int(block["timestamp"], 16), shown)

    def _unsigned(self, number: int, logs: list[Json]) -> ShownBlock:
        shown = [
            ShownTransaction(from_hex(own[0]["transactionHash"]), b"", list(map(_log, own)))
            for own in _by_transaction(logs).values()
        ]
        return ShownBlock(number, from_hex(logs[0]["blockHash"]), 0, shown)


def _place(log: Json) -> list[int]:
    # Some nodes count `logIndex` from the transaction and not from the block.
    return [int(log[field], 16) for field in ("blockNumber", "transactionIndex", "logIndex")]


def _by_transaction(logs: list[Json]) -> dict[int, list[Json]]:
    return {index: list(own) for index, own in groupby(logs, lambda log: int(log["transactionIndex"], 16))}


def _log(log: Json) -> EventLog:
    return EventLog(log["address"].lower(), list(map(from_hex, log["topics"])), from_hex(log["data"]))
