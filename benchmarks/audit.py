"""The audit's CPU time against the federation's for the same rounds, its memory, and a round's bytes.

python benchmarks/audit.py [ROUNDS]

The federation is `tocsin demo`: 9 sites and an aggregator as real processes, on synthetic traffic. Only what
the members spend between the end of round 1 and the end of the last is counted, so their start-up, the chain
and IPFS are left out. The audit is a process of its own, with its start-up, the founding and round 1 counted.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

import psutil

from tocsin_cli.bench.scenario import build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.demo.stage import Stage, found, start_member
from tocsin_ledger.bundle import Bundle, export_bundle
from tocsin_ledger.bundle.citations import cited_by
from tocsin_ledger.record.history import History
from tocsin_node.admin import founding
from tocsin_services.devnet.launch import run_devnet
from tocsin_services.processes import TOCSIN, Children

TARGET = 0.2


def play(folder: Path, rounds: int) -> float:
    """Leaves first.zip and ledger.zip, and returns the members' CPU seconds."""
    scenario = build_scenario(ScenarioOptions(model="bilstm-host", rounds=rounds))
    with run_devnet(folder / "devnet"), Children(folder / "logs") as children:
        admin = found(scenario, folder / "federation", folder / "devnet", aggregator=True)
        members = [start_member(children, member) for member in founding.local_members(admin)]
        stage, spent = Stage(admin.federation(keep=None, signing=False), members), []
        for round_ in stage.ended_rounds():
            spent.append(sum(sum(psutil.Process(member.pid).cpu_times()[:2]) for member in members))
            if round_.number == 1:
                export_bundle(stage.federation, folder / "first.zip")
        stage.federation.poll()
        export_bundle(stage.federation, folder / "ledger.zip")
    return spent[-1] - spent[0]


def audit(bundle: Path) -> tuple[float, float]:
    """CPU seconds, and the most memory in MB."""
    process = subprocess.Popen([*TOCSIN, "audit", str(bundle)], stdout=subprocess.DEVNULL)
    peak = 0
    # `ru_maxrss` would start from this process's size, which a child inherits.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.01)
    if ended[1]:
        raise SystemExit(f"The audit of {bundle} failed.")
    return ended[2].ru_utime + ended[2].ru_stime, peak / 1e6


def bytes_by_kind(path: Path) -> Counter[str]:
    sizes = Counter[str]()
    with Bundle(path) as bundle, ZipFile(path) as archive:
        history = History(bundle.addresses, keep=1)
        for event in bundle.events():
            history.apply(event)
            if cited := cited_by(event, history):
                sizes[cited.kind] += len(bundle.get(cited.blob, cited.limit))
        sizes["blocks"] = sum(e.compress_size for e in archive.infolist() if e.filename.endswith(".rlp"))
    return sizes


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        members = play(folder, rounds)
        (first_cpu, first_mb), (cpu, mb) = audit(folder / "first.zip"), audit(folder / "ledger.zip")
        sizes = bytes_by_kind(folder / "ledger.zip") | Counter(bundle=(folder / "ledger.zip").stat().st_size)
    results = {
        "rounds": rounds,
        "members_cpu_s": round(members, 2),
        "audit_cpu_s": round(cpu, 2),
        "audit_cpu_s_of_round_1_alone": round(first_cpu, 2),
        "ratio": round(cpu / members, 3),
        "target_met": cpu <= TARGET * members,
        "audit_mb": round(mb, 1),
        "audit_mb_of_round_1_alone": round(first_mb, 1),
        "kb_a_round": {kind: round(size / rounds / 1e3, 1) for kind, size in sizes.items()},
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
