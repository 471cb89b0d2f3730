"""A node's traffic, `simulate` and `demo` on the synthetic logs of a university, with the default model.

The node has a month of hourly logs. The current one is large. The older ones are cut short to spare the disk: a
starting node reads only their first lines. Each step is a process of its own.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from scratch import Report, run_in_scratch
from university_logs import FLOWS_A_SECOND, START, log_text, write_archive

HOURS = 30 * 24
PARTS = ("node", "simulate", "demo")


def run_node(folder: Path, until: str) -> None:
    """What `tocsin node run` does with its logs: until it can take part, or until it has read them all."""
    from tocsin_cli.bench.scenario import charter_for
    from tocsin_cli.bench.setup import ScenarioOptions
    from tocsin_detector.features import default_spec
    from tocsin_detector.flows import InputSettings
    from tocsin_detector.model.torch_runner import weight_count
    from tocsin_node.learning.traffic import LoggedTraffic

    spec = default_spec()
    charter = charter_for(ScenarioOptions(), spec, weight_count(spec))
    how = {"home": None, "flows_per_class": 100_000, "days": None, "state": folder / "state"}
    traffic = LoggedTraffic(charter, spec, [folder / "logs"], InputSettings(), **how)
    traffic.learner()
    while until == "read" and traffic._archive.behind:
        traffic._refresh()
    print(json.dumps({"flows_read": traffic._archive.flows_read}))


def measured(*arguments: object) -> tuple[Report, bytes]:
    """The memory is that of the largest process."""
    began = time.monotonic()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    seconds = {"seconds": time.monotonic() - began, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {name: round(each, 1) for name, each in seconds.items()} | {"mb": usage.ru_maxrss // 1000}, output


def of_node(folder: Path, flows: int) -> Report:
    logs, state, steps = folder / "logs", folder / "state", {}
    state.mkdir()
    write_archive(logs, HOURS, 1000)
    current, more = logs / "conn.log", round(300 * FLOWS_A_SECOND)

    def append(start: float, count: int, header: bool) -> None:
        with current.open("ab") as file:
            file.writelines(log_text(start, count, header=header))

    def step(name: str, until: str) -> None:
        figures, output = measured(__file__, "--child", folder, until)
        disk = sum(path.stat().st_size for path in state.iterdir())
        steps[name] = figures | json.loads(output) | {"state_mb": disk // 10**6}
        print(name, steps[name], file=sys.stderr)

    append(START, flows, header=True)
    step("first start, until it takes part", "ready")
    step("restart, until all is read", "read")
    append(START + flows / FLOWS_A_SECOND, more, header=False)
    step("restart, five minutes of flows later", "read")
    with current.open("rb") as plain, gzip.open(logs / "conn.rotated.log.gz", "wb", 1) as zipped:
        shutil.copyfileobj(plain, zipped)
    current.unlink()
    step("restart, with the log rotated and compressed", "read")
    written, read = flows + more + 1000 * HOURS, sum(each["flows_read"] for each in steps.values())
    if read != written:
        sys.exit(f"{written:,} flows were written, and {read:,} read.")
    shutil.rmtree(logs)
    return steps


def measure(folder: Path, options: argparse.Namespace) -> Report:
    report = of_node(folder, options.current) if "node" in options.parts else {}
    if commands := [part for part in PARTS[1:] if part in options.parts]:
        with (log := folder / "labelled.log").open("wb") as file:
            file.writelines(log_text(START, options.flows, labelled=True))
        for command in commands:
            place = ["--dir", folder / command]
            few = ["--sites", 3, "--rounds", 2] * (command == "demo")
            figures, _ = measured("-m", "tocsin_cli", command, "--data", log, *place, *few, "--json")
            report[f"{command}, {options.flows:,} flows"] = figures
    return report


def show(report: Report) -> None:
    for name, figures in report.items():
        print(f"{name:46}", ", ".join(f"{key} {value:,}" for key, value in figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--current", type=int, default=4_000_000, help="flows in the current log")
    parser.add_argument("--flows", type=int, default=10_000_000, help="for simulate and demo")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        run_node(Path(options.child[0]), options.child[1])
    else:
        run_in_scratch(lambda folder: measure(folder, options), show, options.json)


if __name__ == "__main__":
    main()
