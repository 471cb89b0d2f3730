"""A real Dask scheduler and workers on loopback, and the means to kill a worker in the middle of a task."""

import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tocsin_services.processes import Child, Children, free_port

# Loaded by every Python process of these tests. It stops a packet to another host before it is sent.
# It also makes the first worker that opens the file named in `fatal` kill itself.
_WATCH = """
import os, signal, sys
from pathlib import Path

HERE = Path(__file__).parent

def watch(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto") and isinstance(arguments[1], tuple):
        if arguments[1][0] not in ("127.0.0.1", "::1"):
            (HERE / "strayed").write_text(f"{event} {arguments[1]} {sys.argv}")
            raise PermissionError("not loopback")
    if event == "open" and WORKER and "victim" in str(arguments[0]):
        try:
            (HERE / "fatal").unlink()
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

WORKER = "worker" in sys.orig_argv or "--multiprocessing-fork" in sys.orig_argv
sys.addaudithook(watch)
"""
_DASK = (sys.executable, "-m", "dask")
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass
class Watch:
    folder: Path

    @classmethod
    def at(cls, folder: Path) -> "Watch":
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(_WATCH)
        return cls(folder)

    @property
    def env(self) -> dict[str, str]:
        return {"PYTHONPATH": os.pathsep.join([str(self.folder), *filter(None, [os.getenv("PYTHONPATH")])])}

    def arm(self) -> None:
        """The next worker to open a file with "victim" in its path dies."""
        (self.folder / "fatal").touch()

    @property
    def killed(self) -> bool:
        return not (self.folder / "fatal").exists()


@dataclass
class Cluster:
    address: str
    children: Children
    watch: Watch
    folder: Path
    scheduler: Child
    workers: list[Child]

    def fill(self) -> None:
        """Brings the cluster up to two workers. They do not start where the commands do."""
        self.workers = [worker for worker in self.workers if worker.running]
        for _ in range(2 - len(self.workers)):
            command = [*_DASK, "worker", self.address, *_LOOPBACK, "--nthreads", "1", "--no-nanny"]
            name = f"worker-{time.monotonic_ns()}"
            self.workers.append(self.children.start(name, command, env=self.watch.env, cwd=self.folder))
        for worker in self.workers:
            worker.wait_until(lambda log=worker.log: "Registered to" in log.read_text())


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch")
    yield Watch.at(folder)
    assert not (folder / "strayed").exists(), (folder / "strayed").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, watch):
    with running_cluster(tmp_path_factory.mktemp("cluster"), watch) as running:
        yield running


@contextmanager
def running_cluster(folder, watch):
    port = free_port()
    with Children(folder) as children:
        command = [*_DASK, "scheduler", *_LOOPBACK, "--port", str(port)]
        scheduler = children.start("scheduler", command, env=watch.env, cwd=folder)
        running = Cluster(f"tcp://127.0.0.1:{port}", children, watch, folder, scheduler, [])
        running.fill()
        yield running
        # Asked to stop, a worker waits for the scheduler, which is stopping too.
        for child in (*running.workers, scheduler):
            child.kill()
