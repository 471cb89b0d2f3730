"""Runs the simulations behind the tables in docs/results.md. Runs that are already there are kept.

python benchmarks/gate_table.py DATA OUT CASE... [--seeds N] [--defence KIND...] [--attack KIND...]

DATA holds iot-23/, zeek/, nsl-kdd/ and netflow-v2/. Then `tocsin report OUT` makes the tables.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from tocsin_cli.bench.setup import NO_ATTACK, ScenarioOptions, SplitKind
from tocsin_cli.bench.sweep import Sweep
from tocsin_cli.options.sweep import setups
from tocsin_node.attacks import ATTACKS

FIRST_SEED = 1  # the rules were tuned on seeds from 100 up
ROUNDS = 25


def cases(data: Path) -> dict[str, ScenarioOptions]:
    captures = (*sorted(data.glob("iot-23/*")), *sorted(data.glob("zeek/*.labeled.gz")))
    dirichlet = ScenarioOptions(sites=12, attackers=4, split=SplitKind.DIRICHLET)
    return {
        "captures": ScenarioOptions(data=captures, attackers=5),
        "nsl-kdd": replace(dirichlet, data=(data / "nsl-kdd/KDDTrain+.txt.gz",)),
        "netflow": replace(dirichlet, data=tuple(sorted(data.glob("netflow-v2/*.sample.csv.gz")))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", choices=list(cases(Path())))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--defence", nargs="+", default=["tocsin"])
    parser.add_argument("--attack", nargs="+", default=[NO_ATTACK, *ATTACKS])
    parser.add_argument("--model", default="bilstm")
    parser.add_argument("--lie", action="store_true")
    parser.add_argument("--epsilon", type=float)
    parser.add_argument("--scheduler")
    parser.add_argument("--jobs", type=int)
    given = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + given.seeds)
    for case in given.cases:
        base = replace(cases(given.data)[case], rounds=ROUNDS, epsilon=given.epsilon, lie=given.lie)
        sweep = Sweep(setups(base, [given.model], given.attack), given.defence, seeds)
        for done in sweep.run(given.out / case, given.scheduler, given.jobs):
            print(f"{done.directory}: {done.run.recall:.4f} {done.run.false_alarm_rate:.4f}", flush=True)


if __name__ == "__main__":
    main()
