"""A chain that survives SIGKILL: an engine in memory, rebuilt from the journal whenever it starts."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp

from tocsin_ledger.ethereum.fields import Damaged
from tocsin_ledger.ethereum.transactions import SignedTransaction
from tocsin_services.devnet import Engine
from tocsin_services.devnet.block_log import BlockLog, LoggedBlock
from tocsin_services.devnet.engines import RunningEngine, start_engine
from tocsin_services.devnet.settings import CHAIN_ID, DevnetSettings
from tocsin_services.errors import ServiceError
from tocsin_services.processes import Children

MAX_ANSWER_BYTES = 32 << 20
MAX_TRANSACTION_BYTES = 128 * 1024
_CACHE_BYTES = 8 << 20
_CACHE_ENTRY_BYTES = 200  # what an entry costs beyond its text
_CACHED_BLOCKS = 128
_CALL_SECONDS = 60
_PATIENCE_SECONDS = 5

_log = logging.getLogger(__name__)


class RejectedCall(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.fields = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Unavailable(Exception):
    """The engine is not there to ask. Whether a transaction was taken shows once it is back."""


class DurableChain:
    """One call at a time reaches the engine, so no caller sees a block half made."""

    def __init__(
        self,
        directory: Path,
        settings: DevnetSettings,
        journal: BlockLog,
        children: Children,
        session: aiohttp.ClientSession,
    ) -> None:
        self._directory = directory
        self._settings = settings
        self._journal = journal
        self._children = children
        self._session = session
        self._turn = asyncio.Lock()
        self._timestamp = settings.genesis_time
        self._cache: dict[str, str] = {}
        self._cached_bytes = 0
        self._blocks: dict[str, str] = {}
        """Every member fetches each new block, and a mined block never changes."""
        self.ready = asyncio.Event()
        self.engine: RunningEngine = start_engine(children, directory, settings, plain=False)

    async def keep_running(self) -> None:
        """Raises ServiceError if the engine cannot start or does not reproduce the journal."""
        while True:
            try:
                async with self._turn:
                    await self._replay()
                self.ready.set()
                while self.engine.child.running:
                    await asyncio.sleep(0.25)
            except Unavailable:
                self.engine.child.kill()
                if self.engine.child.process.returncode > 0:  # not killed: it would only fail again
                    self.engine.child.check()
            self.ready.clear()
            _log.warning("The chain stopped (%s); replaying the journal.", self.engine.child.last_words())
            async with self._turn:
                self.engine = start_engine(self._children, self._directory, self._settings, plain=False)

    async def read(self, method: str, params: list[Any]) -> str:
        """The result as JSON. Many processes poll for the same answers, which only a block changes."""
        key = json.dumps([method, params])
        if (known := self._cache.get(key) or self._blocks.get(key)) is not None:
            return known
        async with self._engine_turn():
            result = self._cache.get(key) or json.dumps(await self._call(method, *params))
            if key.startswith('["eth_getBlockByNumber", ["0x') and result != "null":
                self._blocks[key] = result
                if len(self._blocks) > _CACHED_BLOCKS:
                    del self._blocks[next(iter(self._blocks))]
            size = len(key) + len(result) + _CACHE_ENTRY_BYTES
            if size <= _CACHE_BYTES and method != "eth_estimateGas" and '"pending"' not in key:
                if self._cached_bytes + size > _CACHE_BYTES:
                    self._forget()
                self._cache[key] = result
                self._cached_bytes += size
            return result

    async def send(self, raw: bytes) -> str:
        """Journals the transaction, mines it in a block of its own and returns its hash."""
        signed = _checked(raw)
        digest = "0x" + signed.hash.hex()
        async with self._engine_turn():
            # Ganache runs a transaction with nonce 0 as often as it is sent, and queues would grow.
            due = int(await self._call("eth_getTransactionCount", signed.sender, "latest"), 16)
            if signed.nonce != due:
                side = "low" if signed.nonce < due else "high"
                raise RejectedCall(
                    -32003, f"nonce too {side}: next nonce {due}, transaction nonce {signed.nonce}"
                )
            try:
                entry = await asyncio.to_thread(
                    self._journal.append, max(int(time.time()), self._timestamp), raw
                )
            except OSError as error:
                _log.error("Cannot write %s: %s.", self._journal.path, error.strerror)
                raise RejectedCall(
                    -32000, f"the devnet cannot write its journal: {error.strerror}"
                ) from error
            try:
                await self._mine(entry)
            except RejectedCall:
                self._journal.withdraw(entry)
                raise
            except BaseException:  # the engine's state is unknown now, and the journal's is not
                self._abandon()
                raise
            finally:
                self._forget()
            if await self._call("eth_getTransactionByHash", digest) is None:
                raise RejectedCall(-32003, "the transaction cannot be mined: check its gas limit and price")
            return digest

    @asynccontextmanager
    async def _engine_turn(self) -> AsyncIterator[None]:
        if not self.ready.is_set():
            try:
                await asyncio.wait_for(self.ready.wait(), _PATIENCE_SECONDS)
            except TimeoutError as error:
                raise Unavailable from error
        async with self._turn:
            if not self.ready.is_set():
                raise Unavailable
            yield

    async def _replay(self) -> None:
        while not self.engine.ready():
            if not self.engine.child.running:
                raise Unavailable
            await asyncio.sleep(0.02)
        for method, params in self.engine.first_calls:
            await self._call(method, *params)
        for number, entry in enumerate(self._journal.entries(), start=2):
            try:
                block_hash = await self._mine(entry)
            except RejectedCall:
                if self._journal.can_withdraw(entry):  # a crash came before its refusal
                    self._journal.withdraw(entry)
                    break
                block_hash = None
            if block_hash is None or entry.block_hash not in (None, block_hash):
                raise ServiceError(
                    f"Line {number} of {self._journal.path} does not give the block that it gave before: "
                    f"restore the file, or run the version of {self._settings.chain} that wrote it."
                )
        if self._settings.chain is Engine.ANVIL:  # or its pending block would lag by the time it was down
            await self._call("evm_setTime", max(int(time.time()), self._timestamp))
        self._forget()

    async def _mine(self, entry: LoggedBlock) -> str:
        """Raises RpcError only if the engine refused the transaction, and so is unchanged."""
        await self._call("eth_sendRawTransaction", entry.transaction)
        try:
            await self._call("evm_mine", {"timestamp": entry.timestamp})
            block_hash: str = (await self._call("eth_getBlockByNumber", "latest", False))["hash"]
        except RejectedCall as error:
            raise Unavailable from error
        self._timestamp = entry.timestamp
        if entry.block_hash is None:
            self._journal.confirm(entry, block_hash)
        return block_hash

    async def _call(self, method: str, *params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        body = bytearray()
        try:
            async with (
                asyncio.timeout(_CALL_SECONDS),
                self._session.post(self.engine.url, json=request) as reply,
            ):
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise RejectedCall(
                            -32005, "response size limit exceeded: ask for a smaller block range"
                        )
        except TimeoutError as error:
            self._abandon()
            raise Unavailable from error
        except aiohttp.ClientError as error:
            raise Unavailable from error
        if not reply.ok:
            raise RejectedCall(-32602, f"the chain refused the request with HTTP {reply.status}")
        answer = json.loads(body)
        if refusal := answer.get("error"):
            raise RejectedCall(refusal.get("code", -32000), refusal.get("message", ""), refusal.get("data"))
        return answer.get("result")

    def _abandon(self) -> None:
        self.ready.clear()
        self.engine.child.kill()

    def _forget(self) -> None:
        self._cache.clear()
        self._cached_bytes = 0


def _checked(raw: bytes) -> SignedTransaction:
    """Only a legacy, EIP-2930 or EIP-1559 transaction that is signed for this chain reaches the engine."""
    if len(raw) > MAX_TRANSACTION_BYTES:
        raise RejectedCall(-32602, f"a transaction is at most {MAX_TRANSACTION_BYTES} bytes")
    try:
        signed = SignedTransaction(raw)
        chain_id, sender = signed.chain_id, signed.sender
    except Damaged as error:
        raise RejectedCall(-32602, "not a well-formed transaction") from error
    if signed.kind > 2:
        raise RejectedCall(-32602, "not a signed transaction of type 0, 1 or 2")
    if chain_id != CHAIN_ID:
        raise RejectedCall(-32602, f"the transaction is not signed for chain {CHAIN_ID}")
    if not sender:
        raise RejectedCall(-32602, "invalid signature")
    return signed
