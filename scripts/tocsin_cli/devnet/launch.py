"""Starts a devnet."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import coincurve
from eth_hash.auto import keccak

from tocsin_cli import toolchain
from tocsin_cli.children import Children, accepts, free_port
from tocsin_cli.devnet.files import write_private
from tocsin_cli.kubo import Kubo, new_swarm_key

CHAIN_ID = 31337


@dataclass(frozen=True)
class Devnet:
    rpc_url: str
    ipfs_api: str
    chain_id: int
    faucet_key: Path


@contextmanager
def run_devnet(directory: Path) -> Iterator[Devnet]:
    directory = directory.absolute()
    directory.mkdir(parents=True, exist_ok=True)
    key = coincurve.PrivateKey()
    write_private(directory / "faucet.key", key.to_hex() + "\n")
    write_private(directory / "swarm.key", new_swarm_key())
    faucet = "0x" + keccak(key.public_key.format(compressed=False)[1:])[-20:].hex()
    genesis = {
        "config": {"chainId": CHAIN_ID},
        "timestamp": hex(int(time.time())),
        "gasLimit": hex(30_000_000),
        "difficulty": "0x0",
        "alloc": {faucet: {"balance": hex(10**27)}},
    }
    write_private(directory / "genesis.json", json.dumps(genesis))
    port = free_port()
    kubo = Kubo(directory / "ipfs", directory / "swarm.key", free_port(), free_port())
    with Children(directory / "logs") as children:
        options = f"--port {port} --host 127.0.0.1 --accounts 0 --no-cors --quiet --hardfork prague --prune-history 32"
        anvil = children.start(
            "chain", [*toolchain.anvil(), *options.split(), "--init", directory / "genesis.json"]
        )
        kubo.start(children).wait_until(kubo.ready)
        anvil.wait_until(lambda: accepts(port))
        devnet = Devnet(f"http://127.0.0.1:{port}", kubo.api, CHAIN_ID, directory / "faucet.key")
        public = {"version": 1, "rpc_url": devnet.rpc_url, "ipfs_api": kubo.api, "chain_id": CHAIN_ID}
        write_private(directory / "devnet.json", json.dumps(public, indent=2))
        yield devnet
