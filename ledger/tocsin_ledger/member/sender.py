"""Signs transactions locally and sees them into a block."""

import threading
import time
from collections.abc import Collection
from typing import Any

from eth_account.signers.local import LocalAccount

from tocsin_ledger.errors import LedgerError, Refused, Unreachable
from tocsin_ledger.ethereum.abi import to_hex
from tocsin_ledger.ethereum.rpc import BlockSummary, Chain, RpcError
from tocsin_ledger.member.refusals import refusal

# Any call may turn out to be the one that closes a phase and pays for the gate, so an estimate made a
# moment earlier is no bound. Unused gas is not charged.
MAX_GAS = 2**24
TRANSFER_GAS = 21_000
STUCK_SECONDS = 15.0
MAX_ATTEMPTS = 6
MAX_FEE_RAISES = 12

# Two threads of one member would pick the same nonce.
_TURNS: dict[str, threading.Lock] = {}


class Sender:
    """One transaction at a time, at the account's first unmined nonce: a stuck one is replaced, never
    queued behind, and nothing needs remembering over a restart or a rollback."""

    def __init__(self, chain: Chain, account: LocalAccount, stuck_seconds: float = STUCK_SECONDS) -> None:
        self.chain = chain
        self.account = account
        self._stuck_seconds = stuck_seconds
        self._stuck: tuple[int, int] = (-1, 0)

    def send(
        self, to: str | None, data: bytes = b"", *, value: int = 0, despite: Collection[str] = ()
    ) -> dict[str, Any]:
        """The receipt. A call is tried first, and sent only if it passes or fails with an error in `despite`."""
        call = {"from": self.account.address, "data": to_hex(data), "value": hex(value)}
        call |= {"to": to} if to else {}
        with _TURNS.setdefault(self.account.address, threading.Lock()):
            sent: list[str] = []
            for _ in range(MAX_ATTEMPTS):
                nonce = self._nonce()
                # An attempt that was given up may have been mined since, and must not be made twice.
                if (receipt := self._receipt(sent)) is None:
                    if data:
                        self._try(call, despite)
                    if transaction := self._broadcast(to, data, value, nonce):
                        sent.append(transaction)
                    receipt = self._wait(sent, nonce)
                if receipt and int(receipt["status"], 16) == 1:
                    return receipt
                if receipt:
                    self._try(call, ())
                    raise Refused("Reverted", "The contract refused a transaction that had passed on trial.")
        raise Unreachable(f"The chain at {self.chain.name} does not mine this account's transactions.")

    def _try(self, call: dict[str, str], despite: Collection[str]) -> None:
        try:
            self.chain.request("eth_call", call, "latest")
        except RpcError as error:
            refused = refusal(error)
            if refused is None:
                raise
            if refused.error not in despite:
                raise refused from None

    def _nonce(self) -> int:
        return self.chain.number("eth_getTransactionCount", self.account.address, "latest")

    def _broadcast(self, to: str | None, data: bytes, value: int, nonce: int) -> str | None:
        head = self.chain.head()
        raises = self._stuck[1] if self._stuck[0] == nonce else 0
        self._stuck = (nonce, min(raises + 1, MAX_FEE_RAISES))
        transaction: dict[str, Any] = {
            "chainId": self.chain.id,
            "nonce": nonce,
            "value": value,
            "data": data,
            "gas": min(MAX_GAS, head.gas_limit) if data else TRANSFER_GAS,
            **self._fees(head, raises),
            **({"to": to} if to else {}),
        }
        signed = self.account.sign_transaction(transaction)
        try:
            self.chain.request("eth_sendRawTransaction", to_hex(signed.raw_transaction))
        except RpcError as error:
            message = error.message.lower()
            if "funds" in message or "exceeds account balance" in message:
                self._stuck = (nonce, raises)
                raise LedgerError(
                    f"Account {self.account.address} cannot pay for gas; the admin can run `tocsin member fund`."
                ) from None
            if any(word in message for word in ("nonce", "underpriced")):
                return None
            if not any(word in message for word in ("known", "already imported", "revert")):
                self._stuck = (nonce, raises)
                raise
        return to_hex(signed.hash)

    def _fees(self, head: BlockSummary, raises: int) -> dict[str, int]:
        """A replacement must pay a tenth more in both fees; each raise adds a quarter."""

        def raised(fee: int) -> int:
            return int(-(-fee * 5**raises // 4**raises))

        price = self.chain.number("eth_gasPrice")
        if head.base_fee is None:
            return {"gasPrice": raised(price)}
        tip = price - head.base_fee if price > head.base_fee else min(price, 1)
        return {"maxPriorityFeePerGas": raised(tip), "maxFeePerGas": raised(2 * head.base_fee + tip)}

    def _wait(self, sent: list[str], nonce: int) -> dict[str, Any] | None:
        """None if the transaction is stuck, or if another of this account's took its nonce."""
        give_up, pause, taken = time.monotonic() + self._stuck_seconds, 0.005, False
        while True:
            if receipt := self._receipt(sent):
                return receipt
            if taken or time.monotonic() > give_up:
                return None
            # The receipt of a transaction can trail its nonce, so look once more after a pause.
            taken = pause > 0.2 and self._nonce() > nonce
            time.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _receipt(self, sent: list[str]) -> dict[str, Any] | None:
        for transaction in reversed(sent):
            if receipt := self.chain.request("eth_getTransactionReceipt", transaction):
                self._stuck = (-1, 0)
                return dict(receipt)
        return None
