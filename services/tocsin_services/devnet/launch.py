"""Starts and stops a devnet: for the length of a `with` block, or detached."""

import contextlib
import fcntl
import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil

from tocsin_services.devnet import engines, processes
from tocsin_services.devnet.settings import (
    CHAIN_ID,
    FAUCET_KEY,
    LOOPBACK,
    RPC_TOKEN,
    SWARM_KEY,
    DevnetSettings,
    load,
    prepare,
)
from tocsin_services.errors import ServiceError
from tocsin_services.processes import Child, Children, accepts
from tocsin_system.files import write_durably

_SERVICE = (sys.executable, "-P", "-m", "tocsin_services.devnet.service")
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Devnet:
    """How to reach a devnet; `devnet.json` holds the same. Secrets appear only as the paths of files."""

    chain: str
    chain_id: int
    rpc_url: str
    ipfs_api: str
    peer_address: str
    faucet_key: Path
    swarm_key: Path
    public_rpc_url: str | None
    rpc_token: Path | None
    tls_cert: Path | None

    def document(self) -> dict[str, Any]:
        return {"version": 1} | {k: str(v) if isinstance(v, Path) else v for k, v in asdict(self).items()}


def describe(directory: Path, settings: DevnetSettings) -> Devnet:
    kubo, public = settings.kubo(directory), settings.open_to_others
    return Devnet(
        chain=settings.chain.value,
        chain_id=CHAIN_ID,
        rpc_url=f"http://{LOOPBACK}:{settings.rpc_port}",
        ipfs_api=kubo.api,
        peer_address=kubo.peer_address(settings.host_name if public else None),
        faucet_key=directory / FAUCET_KEY,
        swarm_key=directory / SWARM_KEY,
        public_rpc_url=settings.public_rpc_url if public else None,
        rpc_token=directory / RPC_TOKEN if public else None,
        tls_cert=settings.tls_cert if public else None,
    )


def set_up(directory: Path, **choices: Any) -> DevnetSettings:
    """All that precedes a start, done in the caller's process so that it sees installs and errors."""
    if processes.service_of(directory):
        raise ServiceError(f"A devnet is already running in {directory}: `tocsin devnet down` stops it.")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (directory / ".set-up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        settings = prepare(directory, **choices)
        engines.program(settings.chain)
        document = describe(directory, settings).document()
        write_durably(directory / "devnet.json", json.dumps(document, indent=2).encode())
    return settings


@contextlib.contextmanager
def run_devnet(directory: Path, **choices: Any) -> Iterator[Devnet]:
    """A devnet that ends with the block. `choices` are fields of `Settings`."""
    directory = directory.absolute()
    settings = set_up(directory, **choices)
    with Children(directory / "logs") as children:
        _await_ready(children.start("devnet", [*_SERVICE, directory]), settings)
        yield describe(directory, settings)


def up(directory: Path, **choices: Any) -> None:
    """Starts a devnet that outlives this process. One that already runs as asked is left alone."""
    directory = directory.absolute()
    if processes.service_of(directory):
        current = load(directory)
        if all(value in (None, getattr(current, name)) for name, value in choices.items()):
            while not accepts(current.rpc_port) and processes.service_of(directory):
                time.sleep(0.1)
            if processes.service_of(directory):
                return
    settings = set_up(directory, **choices)
    path = directory / "logs" / "devnet.log"
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as log:
        log_start = log.tell()
        process = subprocess.Popen(
            [*_SERVICE, directory], stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    service = Child("devnet", process, path, log_start)
    try:
        _await_ready(service, settings)
    except BaseException:
        service.stop()
        raise


def down(directory: Path) -> bool:
    """Stops the devnet and keeps its files. Returns whether it was running."""
    service = processes.service_of(directory)
    if service is None:
        load(directory)  # a mistyped directory must not pass for a stopped devnet
        return False
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [service, *service.children(recursive=True)]
        service.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while not all(map(processes.has_ended, family)):
            if time.monotonic() > deadline:
                service.kill()
                deadline = math.inf
            time.sleep(0.03)
    return True


def status(directory: Path) -> dict[str, Any]:
    directory = directory.absolute()
    settings = load(directory)
    service = processes.service_of(directory)
    pids = {"devnet": service.pid, **processes.children_of(service)} if service else {}
    ready = len(pids) == 3 and accepts(settings.rpc_port) and accepts(settings.ipfs_port)
    state = {"directory": str(directory), "running": service is not None, "ready": ready, "pids": pids}
    return describe(directory, settings).document() | state


def _await_ready(service: Child, settings: DevnetSettings) -> None:
    service.wait_until(lambda: accepts(settings.rpc_port), math.inf)  # a long journal takes long to replay
