"""A development network: one chain and one private IPFS node."""

from enum import StrEnum


class Engine(StrEnum):
    """The program that runs the chain."""

    ANVIL = "anvil"
    GANACHE = "ganache"
