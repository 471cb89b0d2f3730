"""Which processes are a devnet's own. A process id in a file proves nothing, since ids are reused."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from tocsin_services.errors import ServiceError

_LOCK = "devnet.lock"


@contextlib.contextmanager
def claim(directory: Path) -> Iterator[None]:
    """Makes this process the one service of `directory`."""
    with (directory / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise ServiceError(f"A devnet is already running in {directory}.") from error
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def service_of(directory: Path) -> psutil.Process | None:
    """The process that the lock file names, if that process has this very file open."""
    lock = (directory / _LOCK).resolve()
    with contextlib.suppress(FileNotFoundError, ValueError, psutil.Error):
        process = psutil.Process(int(lock.read_text()))
        if any(Path(file.path) == lock for file in process.open_files()):
            return process
    return None


def children_of(service: psutil.Process) -> dict[str, int]:
    """The ids of the service's `chain` and `ipfs`, known by the logs that they write."""
    found: dict[str, int] = {}
    with contextlib.suppress(psutil.Error):
        for child in service.children():
            with contextlib.suppress(psutil.Error):
                logs = {Path(file.path).name for file in child.open_files()}
                found |= {name: child.pid for name in ("chain", "ipfs") if f"{name}.log" in logs}
    return found


def has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
