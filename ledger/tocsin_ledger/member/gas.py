"""How much gas a transaction offers, and at what price. No I/O.

Any call may turn out to be the one that closes a phase and pays for the gate, so an estimate is no bound.
Unused gas is not charged, but a block must have room for all that is offered, and a node limits its price.
"""

from dataclasses import dataclass

from tocsin_ledger.ethereum.rpc import BlockSummary

MAX_GAS = 2**24
"""The most that Ethereum lets one transaction use (EIP-7825)."""
SHARE_OF_BLOCK = 8
"""A contract call offers an eighth of a block, even if it seems to need less."""
FEE_CAP = 10**18
"""geth and Besu refuse a transaction that could cost more wei than this, unless told otherwise."""


@dataclass(frozen=True)
class Quote:
    head: BlockSummary
    price: int

    @property
    def most_gas(self) -> int:
        return min(MAX_GAS, self.head.gas_limit)

    def offer(self, estimate: int, too_little: int, raises: int, may_grow: bool) -> dict[str, int]:
        """A transaction's fields. `too_little` is what ran out before, if anything did.

        A replacement must pay a tenth more in both fees; each of `raises` adds a quarter.
        """

        def raised(fee: int) -> int:
            return int(-(-fee * 5**raises // 4**raises))

        base = self.head.base_fee or 0
        tip = self.price - base if self.price > base else min(self.price, 1)
        fee = raised(2 * base + tip)
        needed = estimate + estimate // 4
        spare = max(4 * too_little, self.head.gas_limit // SHARE_OF_BLOCK * may_grow)
        gas = min(max(needed, 2 * too_little, min(spare, FEE_CAP // max(fee, 1))), self.most_gas)
        # The room for a rising base fee is given up before the cap is passed.
        fee = min(fee, max(FEE_CAP // gas, raised(base + tip)))
        if self.head.base_fee is None:
            return {"gas": gas, "gasPrice": fee}
        return {"gas": gas, "maxPriorityFeePerGas": raised(tip), "maxFeePerGas": fee}
