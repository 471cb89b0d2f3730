"""Runs the simulations behind the tables in docs/bench.md. Runs that are already there are skipped.

python benchmarks/gate_table.py DATA OUT CASE... [--seeds N] [--defence KIND]... [--attack KIND]...

DATA holds iot-23/, zeek/, nsl-kdd/ and netflow-v2/. Then `tocsin report OUT/CASE` makes the table.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from tocsin_cli.bench.records import RUN_FILE
from tocsin_cli.bench.simulation import settings_of, simulate
from tocsin_cli.scenario import build_scenario
from tocsin_cli.scenario_options import ScenarioOptions, SplitKind
from tocsin_node.attacks import ATTACKS

FIRST_SEED = 1  # the rules were tuned on seeds from 100 up
ROUNDS = 25


def cases(data: Path) -> dict[str, ScenarioOptions]:
    captures = (*sorted(data.glob("iot-23/*")), *sorted(data.glob("zeek/*.labeled.gz")))
    dirichlet = ScenarioOptions(sites=12, attackers=4, split=SplitKind.DIRICHLET)
    return {
        "captures": ScenarioOptions(data=captures, attackers=5),
        "one-attacker": ScenarioOptions(data=captures, attackers=1),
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
    parser.add_argument("--attack", nargs="+", default=["none", *ATTACKS])
    parser.add_argument("--lie", action="store_true")
    parser.add_argument("--epsilon", type=float)
    arguments = parser.parse_args()
    for case in arguments.cases:
        base = replace(cases(arguments.data)[case], rounds=ROUNDS, epsilon=arguments.epsilon)
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
            for attack in arguments.attack:
                change = {"attackers": 0} if attack == "none" else {"attack": attack, "lie": arguments.lie}
                scenario = build_scenario(replace(base, seed=seed, **change))
                for defence in arguments.defence:
                    directory = arguments.out / case / settings_of(scenario, defence).name
                    if not (directory / RUN_FILE).exists():
                        run = simulate(scenario, defence, directory)
                        print(f"{directory}: {run.recall:.4f} {run.false_alarm_rate:.4f}", flush=True)


if __name__ == "__main__":
    main()
