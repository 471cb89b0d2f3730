"""Every command and the Python API, on a small and a large input, each against a baseline in the same run.

    python benchmarks/commands.py [PART...] [--flows 500000] [--rounds 40] [--data DATA]

Commands are whole processes, start-up included. A ratio is the baseline's wall time over Tocsin's, so above 1
Tocsin is faster. Small cases take the best of three. DATA adds real files from netflow-v2/ and suricata/.
benchmarks/detect.py has `detect` against a peer that detects, and benchmarks/explorer.py each page of the explorer.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from detect import Run, run

HERE = Path(__file__).parent
TOCSIN = (Path(sys.executable).with_name("tocsin"),)
INPUTS = (sys.executable, HERE / "commands_inputs.py")
PEER = (sys.executable, HERE / "commands_peers.py")
HELP_SECONDS = 0.2


def best(repeats: int, *command: object) -> Run:
    return min((run(*command) for _ in range(repeats)), key=lambda each: each.seconds)


def timed(seconds: float) -> Run:
    """Peak memory is known only for a single process."""
    return Run(seconds, 0, 0, "")


def show(work: str, ours: Run, baseline: str, theirs: Run) -> None:
    def cells(each: Run) -> str:
        return f"{each.seconds:.3g} | {f'{each.megabytes:,.0f}' if each.megabytes else ''}"

    print(
        f"| {work} | {cells(ours)} | {baseline} | {cells(theirs)} | {theirs.seconds / ours.seconds:.2f} |",
        flush=True,
    )


def time_help(work: Path, options: argparse.Namespace) -> None:
    bare, whole = best(9, *PEER, "typer", "--help"), best(9, *TOCSIN, "--help")
    show("`--help`", whole, "A Typer program of one option", bare)
    listing = subprocess.check_output([*TOCSIN, "--help"], text=True).partition("Commands:\n")[2]
    names = [line.split()[0] for line in listing.splitlines() if line[2:3].strip()]
    each = {name: best(3, *TOCSIN, name, "--help") for name in names}
    slowest = max(each, key=lambda name: each[name].seconds)
    show(f"`{slowest} --help`, the slowest of {len(each)}", each[slowest], "The same", bare)
    options.missed = whole.seconds > HELP_SECONDS


def time_logs(work: Path, options: argparse.Namespace) -> None:
    model = work / "model.safetensors"
    logs = {"2,000 Zeek flows": work / "small.log"} | {
        f"{options.flows:,} flows, {kind}": work / name
        for kind, name in (
            ("Zeek gzip", "large.log.gz"),
            ("Zeek JSON", "large.json"),
            ("EVE", "large.eve.json"),
        )
    }
    if options.data:
        logs["real EVE"] = options.data / "suricata/test6-malicious.eve.json.gz"
        logs["real NetFlow"] = options.data / "netflow-v2/NF-BoT-IoT-v2.with-ips.csv.gz"
    for name, log in logs.items():
        repeats = 1 if log.name.startswith("large") else 3
        parsing = best(repeats, *PEER, "parse", log)
        show(f"`flows`, {name}", best(repeats, *TOCSIN, "flows", log), "pandas only parsing", parsing)
        show(f"`detect`, {name}", best(repeats, *TOCSIN, "detect", "-m", model, log), "The same", parsing)
        if "EVE" not in name and "JSON" not in name:
            ours = best(repeats, *TOCSIN, "evaluate", "-m", model, log)
            show(
                f"`evaluate`, {name}", ours, "torch, whole file", best(repeats, *PEER, "evaluate", model, log)
            )


def time_api(work: Path, options: argparse.Namespace) -> None:
    for log in ("small.log", "large.log.gz"):
        printed = subprocess.check_output([*PEER, "api", work / "model.safetensors", work / log])
        for name, ours, baseline, theirs in json.loads(printed):
            show(name, timed(ours), baseline, timed(theirs))


def time_simulate(work: Path, options: argparse.Namespace) -> None:
    def simulate(*arguments: object) -> Run:
        return run(*TOCSIN, "simulate", *arguments, "--dir", tempfile.mkdtemp(dir=work))

    for sites, rounds in ((3, 2), (30, 10)):
        size = ("--sites", sites, "--rounds", rounds, "--seed", 900)
        show(
            f"`simulate`, {sites} sites, {rounds} rounds",
            simulate(*size),
            "`--defence fedavg`",
            simulate(*size, "--defence", "fedavg"),
        )
    singles = [simulate("--seed", seed) for seed in range(901, 907)]
    loop = timed(sum(each.seconds for each in singles))
    swept = timed(simulate("--seed", "901-906").seconds)
    show("`simulate`, a sweep of 6 seeds", swept, "A command for each", loop)


def time_many_files(work: Path, options: argparse.Namespace) -> None:
    """The CPU time that stays with the command is what limits a larger cluster."""
    sys.path.append(str(HERE.parent))
    from tests.cli.clusters import Watch, running_cluster

    with running_cluster(work / "cluster", Watch.at(work / "cluster")) as cluster:
        command = (*TOCSIN, "evaluate", "-m", work / "model.safetensors", work / "hours")
        serial, local = run(*command, "--jobs", 1), run(*command, "--jobs", 2)
        remote = run(*command, "--scheduler", cluster.address)
        if not serial.report == local.report == remote.report:
            sys.exit("evaluate reported otherwise on workers.")
        size = f"{2 * options.flows:,} flows in 16 files"
        show(f"`evaluate --jobs 2`, {size}", timed(local.seconds), "`--jobs 1`", serial)
        show("The same on two Dask workers", timed(remote.seconds), "The same", serial)
        show(
            "CPU time left to the command there",
            timed(remote.cpu_seconds),
            "Its CPU time",
            timed(serial.cpu_seconds),
        )


def first_page(*command: object) -> Run:
    """From the start of a server until its first page has been fetched."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if word.startswith("http://"))
            while b"Still reading the ledger" in build_opener(ProxyHandler({})).open(url).read():
                time.sleep(0.05)
            return timed(time.perf_counter() - start)
        finally:
            server.terminate()


def time_ledger(work: Path, options: argparse.Namespace) -> None:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    member, bundle = ("--dir", work / "federation"), work / "ledger.zip"
    with subprocess.Popen([*INPUTS, "ledger", work], **pipes) as federation:
        for rounds in (2, options.rounds):
            print(rounds, file=federation.stdin, flush=True)
            url, repeats = federation.stdout.readline().strip(), 3 if rounds == 2 else 1
            events, blocks = (best(repeats, *PEER, what, url) for what in ("events", "blocks"))
            size = f"{rounds} rounds"
            show(
                f"`status`, {size}",
                best(repeats, *TOCSIN, "status", *member),
                "web3 only fetching the events",
                events,
            )
            show(
                f"`export`, {size}",
                best(repeats, *TOCSIN, "export", bundle, *member),
                "web3 only fetching the blocks",
                blocks,
            )
            show(f"`audit`, {size}", best(repeats, *TOCSIN, "audit", bundle), "The same", blocks)
            show(
                f"`explore`, {size}, to the first full page",
                first_page(*TOCSIN, "explore", bundle),
                "web3 only fetching the events",
                events,
            )


PARTS = {
    "help": time_help,
    "logs": time_logs,
    "api": time_api,
    "files": time_many_files,
    "simulate": time_simulate,
    "ledger": time_ledger,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}. Default: all.")
    parser.add_argument("--flows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args(namespace=argparse.Namespace(missed=False))
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    parts = options.parts or list(PARTS)
    with tempfile.TemporaryDirectory() as directory:
        if {"logs", "api", "files"} & set(parts):
            # In a process of its own: a child's peak memory starts from its parent's.
            run(*INPUTS, "logs", directory, options.flows)
        print("| Work | s | MB | Baseline | s | MB | Ratio |\n|---|--:|--:|---|--:|--:|--:|")
        for part in parts:
            PARTS[part](Path(directory), options)
    if options.missed:
        sys.exit(f"Missed: `tocsin --help` within {HELP_SECONDS} s")


if __name__ == "__main__":
    main()
