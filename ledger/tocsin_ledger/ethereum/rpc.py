"""What Tocsin reads from an Ethereum node. Old records are read by block: geth forgets transaction hashes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tocsin_ledger.errors import Unreachable
from tocsin_ledger.ethereum.abi import from_hex, to_hex
from tocsin_ledger.ethereum.encoding import Json
from tocsin_ledger.ethereum.endpoint import LOOPBACK, Endpoint, RpcCall, RpcError

__all__ = ["BATCH_BLOCKS", "LOOPBACK", "BlockSummary", "Chain", "RpcError", "block_call", "logs_call"]

MAX_LOG_RANGE = 2000
BATCH_BLOCKS = 32


@dataclass(frozen=True)
class BlockSummary:
    number: int
    hash: bytes
    parent: bytes
    timestamp: int
    gas_limit: int
    base_fee: int | None


def block_call(number: int | None, whole: bool = False) -> RpcCall:
    """None is the latest. A `whole` block comes with its transactions."""
    return "eth_getBlockByNumber", "latest" if number is None else hex(number), whole


def logs_call(addresses: Sequence[str], first: int, last: int) -> RpcCall:
    return "eth_getLogs", {"address": list(addresses), "fromBlock": hex(first), "toBlock": hex(last)}


class Chain(Endpoint):
    @contextmanager
    def parsing(self, what: str) -> Iterator[None]:
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Unreachable(f"The chain at {self.name} gave {what} in an unknown form.") from None

    def number(self, method: str, *params: Any) -> int:
        found = self.request(method, *params)
        with self.parsing("a number"):
            return int(found, 16)

    @cached_property
    def id(self) -> int:
        return self.number("eth_chainId")

    def block(self, number: int) -> BlockSummary | None:
        found = self.request(*block_call(number))
        return self.summary(found) if found else None

    def head(self) -> BlockSummary:
        return self.summary(self.request(*block_call(None)))

    def summary(self, block: Json | None) -> BlockSummary:
        if not block:
            raise Unreachable(f"The chain at {self.name} does not show its latest block.")
        with self.parsing("a block"):
            base_fee = block.get("baseFeePerGas")
            return BlockSummary(
                number=int(block["number"], 16),
                hash=from_hex(block["hash"]),
                parent=from_hex(block["parentHash"]),
                timestamp=int(block["timestamp"], 16),
                gas_limit=int(block["gasLimit"], 16),
                base_fee=None if base_fee is None else int(base_fee, 16),
            )

    def whole_blocks(self, numbers: Sequence[int]) -> Iterator[Json]:
        for start in range(0, len(numbers), BATCH_BLOCKS):
            some = numbers[start : start + BATCH_BLOCKS]
            for number, block in zip(some, self.results([block_call(n, True) for n in some]), strict=True):
                if not block:
                    raise Unreachable(f"The chain at {self.name} does not have block {number}.")
                yield block

    def receipts(self, blocks: Sequence[Json]) -> list[list[Json]]:
        """Those of each whole block."""
        answers = self.batch([("eth_getBlockReceipts", block["number"]) for block in blocks])
        return [self._receipts(block, answer) for block, answer in zip(blocks, answers, strict=True)]

    def _receipts(self, block: Json, found: Any) -> list[Json]:
        if isinstance(found, RpcError):
            try:
                found = self.request("eth_getBlockReceipts", block["number"])
            except RpcError:  # Ganache lacks the call, and forgets no hash.
                found = self.results(
                    [("eth_getTransactionReceipt", t["hash"]) for t in block["transactions"]]
                )
        found = found or []
        if [receipt and receipt["transactionHash"] for receipt in found] != [
            transaction["hash"] for transaction in block["transactions"]
        ]:
            raise Unreachable(f"The chain at {self.name} lacks receipts of block {int(block['number'], 16)}.")
        return list(found)

    def balance(self, address: str) -> int:
        return self.number("eth_getBalance", address, "latest")

    def code(self, address: str) -> bytes:
        return self._data("eth_getCode", address, "latest")

    def call(self, address: str, data: bytes) -> bytes:
        return self._data("eth_call", {"to": address, "data": to_hex(data)}, "latest")

    def _data(self, method: str, *params: Any) -> bytes:
        found = self.request(method, *params)
        with self.parsing("bytes"):
            return from_hex(found)

    def logs(self, addresses: Sequence[str], first: int, last: int) -> Iterator[tuple[int, int, list[Json]]]:
        """Ranges of blocks, each with its first and last number and its logs.

        Endpoints limit ranges each in their own words, so any refusal halves the range. It then grows back.
        """
        width = MAX_LOG_RANGE
        while first <= last:
            end = min(last, first + width - 1)
            try:
                found = self.request(*logs_call(addresses, first, end))
            except RpcError:
                if end == first:
                    raise
                width = (end - first + 1) // 2
                continue
            yield first, end, found
            first, width = end + 1, min(width + width // 4 + 1, MAX_LOG_RANGE)
