"""Real processes, killed at random moments and left running for long."""

import itertools
import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support.federation import found
from tocsin_cli.demo.stage import start_member
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.bundle import export_bundle
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.terms import Ending, Phase
from tocsin_services.devnet import launch
from tocsin_services.processes import Children

VICTIMS = ("site-3", "site-0", "aggregator", "ipfs", "chain")  # site-0 is a keyholder, and site-3 is not
PHASES = (Phase.SUBMIT, Phase.OPEN, Phase.SCORE, Phase.COMMIT)


class Running:
    """Starts again whichever member has stopped, as systemd would, and does nothing else for it."""

    def __init__(self, lab, children, devnet):
        self.lab, self._children, self._devnet = lab, children, devnet
        self.directories = {member.directory.path.name: member.directory for member in lab.members}
        self.processes = {name: start_member(children, each) for name, each in self.directories.items()}
        self.committed, self.killed = {}, set()

    def pids(self):
        return {name: child.pid for name, child in self.processes.items()} | launch.status(self._devnet)[
            "pids"
        ]

    def watch_until(self, done, seconds=300, pause=0.01):
        give_up = time.monotonic() + seconds
        while True:
            for name, child in self.processes.items():
                if not child.running:
                    self.processes[name] = start_member(self._children, self.directories[name])
            with suppress(LedgerError):
                history = self.lab.history
                self.committed.setdefault(history.model.round, history.model.hash)
                if history.latest and done(history.latest):
                    return history.latest
            assert time.monotonic() < give_up, "the federation has stalled"
            time.sleep(pause)

    def kill_in(self, victim, phase, delay):
        """Whether the kill is known to have come in that phase. One that came just after it is not counted."""
        self.watch_until(lambda r: r.phase is phase and victim in self.pids())
        time.sleep(delay)
        pid, seen = self.pids().get(victim), self.watch_until(lambda _: True)
        if pid is None or pid in self.killed or seen.phase is not phase:
            return False
        number = seen.number
        os.kill(pid, signal.SIGKILL)
        self.killed.add(pid)
        if victim == "chain":  # there is nothing left to ask
            return True
        after = self.watch_until(lambda _: True)
        return (after.number, after.phase) == (number, phase)

    def log(self):
        lines = (line for child in self.processes.values() for line in child.log.read_text().splitlines())
        return [json.loads(line) for line in lines if not line.startswith("tocsin: ")]


@contextmanager
def running(tmp_path, **options):
    with launch.run_devnet(tmp_path / "devnet") as devnet, Children(tmp_path / "logs") as children:
        yield Running(found(tmp_path / "federation", devnet, **options), children, tmp_path / "devnet")


def kill_and_check(tmp_path, plan):
    with running(tmp_path, sites=4, phase_seconds=120) as federation:
        lab, draw = federation.lab, random.Random(0)
        federation.watch_until(lambda r: r.phase > Phase.SUBMIT)
        for victim, phase in plan:
            while not federation.kill_in(victim, phase, draw.uniform(0, 0.05)):
                pass
        last = federation.watch_until(lambda _: True).number
        federation.watch_until(lambda r: r.number > last + 1)
        history, ipfs = lab.history, lab.federation.ipfs

        assert {n: history.rounds[n].model.hash for n in federation.committed if n} == {
            n: model for n, model in federation.committed.items() if n
        }
        assert history.model.round > 0
        endings = Counter(round_.ending for round_ in history.rounds.values())
        assert not endings.keys() & {
            Ending.NO_QUORUM,
            Ending.NO_WHOLE_COHORT,
            Ending.NO_AGREEMENT,
            Ending.NOTHING_OPENED,
        }
        assert not any(round_.invalid or round_.missed or round_.faulty for round_ in history.rounds.values())
        # Whatever a site has put on IPFS is pinned there, whether or not it reached the chain.
        size = Envelopes(history, history.latest).update_bytes
        blobs = (ipfs._client.cat(cid) for cid in ipfs.pinned() if cid.startswith("bafk"))
        headers = Counter(
            data[:48] for data in blobs if len(data) == size and data.startswith(b"tocsin update")
        )
        assert len(headers) >= 4 * last
        assert set(headers.values()) == {1}
        assert not [entry for entry in federation.log() if "traceback" in entry]
        export_bundle(lab.federation, tmp_path / "ledger.zip")
    report = audit_bundle(tmp_path / "ledger.zip")
    assert report.ok, report.findings
    print(f"{len(plan)} kills in {last} rounds, {dict(endings)}")


def test_each_kind_of_process_resumes_after_a_kill(tmp_path):
    kill_and_check(tmp_path, list(zip(VICTIMS, itertools.cycle(PHASES))))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5))
def test_200_kills_in_every_phase_lose_nothing(tmp_path, seed):
    """40 a seed: every kind of process twice in every phase, and often several in one round."""
    draw = random.Random(seed)
    orders = {phase: draw.sample(VICTIMS * 2, 10) for phase in PHASES}
    kill_and_check(tmp_path, [(orders[phase][turn], phase) for turn in range(10) for phase in PHASES])


@pytest.mark.long
def test_300_rounds_take_flat_time_and_memory(tmp_path):
    """Round time is CPU time, of all processes together, so that other work on the host cannot move it."""
    with running(tmp_path, sites=3, rounds=300) as federation:
        marks = {}
        for number in (50, 100, 250, 300):
            federation.watch_until(lambda r, n=number: r.number >= n, seconds=3000, pause=0.2)
            processes = {name: psutil.Process(pid) for name, pid in federation.pids().items()}
            marks[number] = (
                sum(sum(process.cpu_times()[:2]) for process in processes.values()),
                {name: process.memory_info().rss / 2**20 for name, process in processes.items()},
            )
        rounds = federation.lab.history.rounds
    early, late = (marks[100][0] - marks[50][0]) / 50, (marks[300][0] - marks[250][0]) / 50
    print(f"CPU seconds a round: {early:.2f}, then {late:.2f}. MiB: {marks[100][1]}, then {marks[300][1]}")
    assert len(rounds) == 300
    assert late < 1.25 * early
    for name, before in marks[100][1].items():
        # Anvil holds the whole chain in memory.
        assert name == "chain" or marks[300][1][name] < 1.1 * before + 10, name
