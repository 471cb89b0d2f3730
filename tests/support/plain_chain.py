"""A bare Anvil or Ganache with all its test calls, for tests that move time or roll the chain back."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from tocsin_services.devnet.engines import start_engine
from tocsin_services.devnet.settings import CHAIN_ID, FAUCET_KEY, prepare
from tocsin_services.processes import Children


@dataclass(frozen=True)
class PlainChain:
    rpc_url: str
    chain_id: int
    faucet_key: Path


@contextmanager
def run_plain_chain(directory: Path, chain: str = "anvil") -> Iterator[PlainChain]:
    """Nothing of it is kept, and any local caller can act as any account."""
    settings = prepare(directory, chain=chain)
    with Children(directory / "logs") as children:
        engine = start_engine(children, directory, settings, plain=True)
        engine.child.wait_until(engine.ready)
        for method, params in engine.first_calls:
            with closing(HTTPConnection(engine.host, engine.port, timeout=60)) as link:
                call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                link.request("POST", "/", json.dumps(call), {"Content-Type": "application/json"})
                link.getresponse().read()
        yield PlainChain(engine.url, CHAIN_ID, directory / FAUCET_KEY)
