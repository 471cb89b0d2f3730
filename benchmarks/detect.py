"""Speed, latency and memory of `tocsin detect`, with the starter model.

    python benchmarks/detect.py [--flows 10000000] [--peer-flows 2000000] [--networks INDEX]

The Zeek logs are synthetic or, with --networks, real captures laid side by side and repeated day after day.

Each figure is of a whole process, start-up included. The exit code is 1 if a limit is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tocsin_detector.starter import STARTER

DETECT = [sys.executable, "-m", "tocsin_cli", "detect"]
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    megabytes: float
    report: str


def run(*command: object) -> Run:
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    report = process.stderr.read().strip()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(report)
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, kilobytes / 1024, report)


def show(name: str, flows: int, result: Run) -> None:
    print(
        f"{name:34} {flows / result.seconds:9,.0f} flows/s  {result.seconds:5.1f} s  "
        f"{result.cpu_seconds:5.1f} s of CPU  {result.megabytes:5,.0f} MB\n    {result.report}",
        flush=True,
    )


def latencies(work: Path, model: Path) -> list[float]:
    """From appending a scan's lines to a followed log until its alert can be read."""
    log = work / "live.log"
    lines = (work / "scan-lines.log").read_text().splitlines(keepends=True)
    log.write_text("".join(line for line in lines if line.startswith("#")))
    scan = "".join(line for line in lines if not line.startswith("#"))
    command = [*DETECT, "-m", str(model), str(log), "--follow", "--state", str(work / "state")]
    waits = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        for number in range(1, 21):
            time.sleep(0.23)
            target = f"10.9.9.{number}"
            start = time.perf_counter()
            with log.open("a") as file:
                file.write(scan.replace("TARGET", target).replace("SOURCE", f"198.19.0.{number}"))
            while json.loads(process.stdout.readline())["dest_ip"] != target:
                pass
            waits.append(time.perf_counter() - start)
        process.terminate()
    return waits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flows", type=int, default=10_000_000)
    parser.add_argument("--peer-flows", type=int, default=2_000_000, help="the peer holds them all in memory")
    parser.add_argument("--addresses", type=int, default=1_000_000)
    parser.add_argument("--networks", type=Path, metavar="INDEX")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        # In a process of its own: a child's peak memory starts from its parent's.
        run(
            sys.executable,
            HERE / "detect_logs.py",
            work,
            options.flows,
            options.peer_flows,
            options.addresses,
            *filter(None, [options.networks]),
        )
        model = STARTER
        ours, ratios = {}, {}
        for name, log, flows, with_peer in (
            ("long log", "long", options.flows, False),
            ("log", "short", options.peer_flows, True),
            ("log with many attacks", "storm", options.peer_flows, True),
            ("scan from many addresses", "from-many", options.addresses, False),
            ("scan of many addresses", "to-many", options.addresses, False),
            ("scan of many from many", "many-many", options.addresses, False),
        ):
            ours[log] = run(*DETECT, "-m", model, work / f"{log}.log")
            show(name, flows, ours[log])
            if with_peer:
                peer = run(sys.executable, HERE / "detect_peer.py", model, work / f"{log}.log")
                show("  the same in pandas and torch", flows, peer)
                ratios[log] = peer.seconds / ours[log].seconds
                cpu = peer.cpu_seconds / ours[log].cpu_seconds
                print(f"    Tocsin is {ratios[log]:.1f} times as fast, {cpu:.1f} by CPU time")
        waits = latencies(work, model)
    print(
        f"Follow mode: an alert after {statistics.median(waits):.2f} s (median), {max(waits):.2f} s at worst"
    )
    limits = {
        "300,000 flows/s": options.flows / ours["long"].seconds >= 300_000,
        "twice the peer": ratios["short"] >= 2,
        "1 GB": max(result.megabytes for result in ours.values()) < 1000,
        "an alert within 1 s": max(waits) < 1,
    }
    if missed := [limit for limit, kept in limits.items() if not kept]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
