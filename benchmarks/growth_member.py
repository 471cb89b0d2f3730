"""One member in a process of its own, for growth.py: a step for each line read, and its meters in reply."""

import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

import psutil

from tocsin_aggregator.aggregator import Aggregator
from tocsin_cli.terminal.process import start_logging
from tocsin_ledger.member.duties import Duty, DutyRunner
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.model_store import ROUNDS_KEPT
from tocsin_node.member.directory import Directory
from tocsin_node.process import open_traffic

QUIET_SECONDS = 0.3
sizes: list[int] = []


class CountingSocket(socket.socket):
    """These two calls carry all of an HTTP client's bytes."""

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        sizes.append(len(data))
        super().sendall(data, flags)

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        sizes.append(size := super().recv_into(*arguments, **options))
        return size


def duties_of(directory: Directory, federation: Federation) -> list[Duty]:
    if directory.settings.role == "aggregator":
        return Aggregator.at(federation, directory.state).duties()
    # An aggregator's memory must not include torch.
    from tocsin_node.rounds.duties import node_duties

    return node_duties(
        federation,
        open_traffic(directory, federation.history.charter),
        state=directory.state,
        model_file=directory.model_file,
    )


def serve(directory: Directory) -> None:
    """A line names the duty to do. `settle` finishes the round that has ended, and leaves the next one untouched."""
    federation = directory.federation(keep=ROUNDS_KEPT)
    duties = duties_of(directory, federation)
    loop = DutyRunner(federation, duties)
    for line in sys.stdin:
        settling = line.strip() == "settle"
        names = {duty.__name__ for duty in duties} - {"submit_update"} if settling else {line.strip()}
        loop.duties = [duty for duty in duties if duty.__name__ in names]
        start = time.monotonic()
        loop.step()
        seconds, calls = time.monotonic() - start, 0
        # A keyholder goes on pinning in a thread.
        while settling and calls != (calls := len(sizes)):
            time.sleep(QUIET_SECONDS)
        meters = {
            "cpu": time.process_time(),
            "traffic": sum(sizes),
            "memory": psutil.Process().memory_info().rss,
        }
        print(json.dumps(meters | {"seconds": seconds, "failures": loop.failures}), flush=True)


if __name__ == "__main__":
    socket.socket = CountingSocket  # type: ignore[misc]
    start_logging()
    member = Directory(Path(sys.argv[1]))
    with member.locked():
        serve(member)
