"""An Ethereum JSON-RPC endpoint.

Answers are read as the node sends them, past web3's formatters: those cost more than the call itself, and
refuse the long `extraData` of proof-of-authority headers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from web3 import HTTPProvider
from web3.types import RPCEndpoint

from tocsin_ledger.errors import LedgerError, Unreachable
from tocsin_ledger.ethereum import recursion  # noqa: F401
from tocsin_ledger.ethereum.abi import from_hex, to_hex

TIMEOUT_SECONDS = 20
MAX_LOG_RANGE = 2000
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class RpcError(LedgerError):
    """The endpoint answered with an error."""

    def __init__(self, method: str, error: Any) -> None:
        details = error if isinstance(error, dict) else {"message": error}
        self.message = str(details.get("message"))[:300]
        self.data = details.get("data")
        super().__init__(f"The chain refused {method}: {self.message.rstrip('.')}.")


@dataclass(frozen=True)
class BlockSummary:
    number: int
    hash: bytes
    parent: bytes
    timestamp: int
    gas_limit: int
    base_fee: int | None


class Chain:
    def __init__(self, url: str, *, token: str | None = None, ca_file: Path | None = None) -> None:
        """`url` may hold `user:password@`. A `token` is sent as a bearer token."""
        parts = urlsplit(url)
        # Credentials hide in a URL's user, path and query, so messages show none of them.
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._session = requests.Session()
        self._session.trust_env = parts.hostname not in LOOPBACK
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"
        options: dict[str, Any] = {"timeout": TIMEOUT_SECONDS, "allow_redirects": False}
        if ca_file:
            options["verify"] = str(ca_file)
        self._provider = HTTPProvider(url, options, self._session, exception_retry_configuration=None)
        self._log_range = MAX_LOG_RANGE

    def request(self, method: str, *params: Any) -> Any:
        try:
            response = self._provider.make_request(RPCEndpoint(method), list(params))
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else 0
            if status in (401, 403):
                raise Unreachable(f"The chain at {self.name} refused this member's credentials.") from None
            if status in (400, 413):
                raise RpcError(method, f"HTTP status {status}") from None
            raise Unreachable(f"The chain at {self.name} answered with HTTP status {status}.") from None
        except requests.exceptions.SSLError:
            raise Unreachable(f"The chain at {self.name} has no certificate that this host trusts.") from None
        except (requests.RequestException, TimeoutError):
            raise Unreachable(f"No chain answers at {self.name}.") from None
        except (ValueError, RecursionError):
            response = {}
        if not isinstance(response, dict) or not ("result" in response or response.get("error")):
            raise Unreachable(f"What answers at {self.name} is not an Ethereum JSON-RPC endpoint.")
        if response.get("error"):
            raise RpcError(method, response["error"])
        return response["result"]

    def number(self, method: str, *params: Any) -> int:
        return int(self.request(method, *params), 16)

    @cached_property
    def id(self) -> int:
        return self.number("eth_chainId")

    def block(self, number: int) -> BlockSummary | None:
        found = self.request("eth_getBlockByNumber", hex(number), False)
        return _block(found) if found else None

    def head(self) -> BlockSummary:
        return _block(self.request("eth_getBlockByNumber", "latest", False))

    def balance(self, address: str) -> int:
        return self.number("eth_getBalance", address, "latest")

    def code(self, address: str) -> bytes:
        return from_hex(self.request("eth_getCode", address, "latest"))

    def call(self, address: str, data: bytes) -> bytes:
        return from_hex(self.request("eth_call", {"to": address, "data": to_hex(data)}, "latest"))

    def logs(self, addresses: Sequence[str], first: int, last: int) -> Iterator[dict[str, Any]]:
        """Logs in chain order. Endpoints limit ranges each in their own words, so any refusal halves it."""
        while first <= last:
            end = min(last, first + self._log_range - 1)
            query = {"address": list(addresses), "fromBlock": hex(first), "toBlock": hex(end)}
            try:
                found = self.request("eth_getLogs", query)
            except RpcError:
                if end == first:
                    self._log_range = MAX_LOG_RANGE
                    raise
                self._log_range = (end - first + 1) // 2
                continue
            # Some nodes count `logIndex` from the transaction and not from the block.
            order = ("blockNumber", "transactionIndex", "logIndex")
            yield from sorted(found, key=lambda log: [int(log[field], 16) for field in order])
            first = end + 1


def _block(found: dict[str, Any]) -> BlockSummary:
    base_fee = found.get("baseFeePerGas")
    return BlockSummary(
        number=int(found["number"], 16),
        hash=from_hex(found["hash"]),
        parent=from_hex(found["parentHash"]),
        timestamp=int(found["timestamp"], 16),
        gas_limit=int(found["gasLimit"], 16),
        base_fee=None if base_fee is None else int(base_fee, 16),
    )
