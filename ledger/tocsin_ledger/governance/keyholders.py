"""An admin's choice of keyholders, kept until the federation is deployed."""

from typing import Literal

from tocsin_ledger.governance.documents import Address, Document

MAX_CEREMONY_BYTES = 2**14


class KeyholderChoice(Document):
    noun = "a choice of keyholders"

    version: Literal[2] = 2
    accounts: list[Address]
    bits: int


class Ceremony(Document):
    """What version 1 kept instead: a dealt key, and each share encrypted to its keyholder."""

    noun = "a key ceremony"

    version: Literal[1] = 1
    modulus: bytes
    shares: dict[Address, bytes]

    @property
    def choice(self) -> KeyholderChoice:
        return KeyholderChoice(accounts=list(self.shares), bits=8 * len(self.modulus))
