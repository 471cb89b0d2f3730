"""Per-group, global and local training, and FedGroup's models, on the IoT captures and FedMSE's clients.

    python benchmarks/groups.py DATA [--seeds 5] [--rounds 10] [--validation]

DATA holds iot-23/, zeek/ and n-baiot/fedmse-noniid/. Needs the `fedgroup` extra. Prints Markdown.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tocsin_cli.bench.groups.comparison import GroupResult, compare, split_into_groups
from tocsin_cli.bench.scenario import Scenario, charter_for
from tocsin_cli.bench.setup import Method, ScenarioOptions
from tocsin_detector.features import spec_for
from tocsin_detector.flows import read_flows
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples, Split, labelled_samples
from tocsin_node.learning.fixed_traffic import SiteData

# For each group, its sources: a pattern for the files, and the number of sites that share their flows.
# A cohort takes three sites, so a group with fewer sources has some dealt in turn to two.
Layout = Mapping[str, Sequence[tuple[str, int]]]

LAYOUTS: dict[str, Layout] = {
    "IoT captures": {
        "raspberry-pi": [(f"iot-23/*Malware-Capture-{n}-1*", 1) for n in (8, 20, 34, 44)],
        "smart-home": [("iot-23/*Honeypot-Capture-4-1*", 1), ("iot-23/*Honeypot-Capture-5-1*", 2)],
        "computers": [
            (f"zeek/{name}*", 1)
            for name in ("CTU-Normal-40", "CTU-Normal-42", "CTU-Normal-43", "*Botnet-4", "2023-02-20")
        ],
    },
    "FedMSE clients": {
        f"clients-{first}-{first + 1}": [
            (f"n-baiot/fedmse-noniid/client-{n}.*", 2) for n in (first, first + 1)
        ]
        for first in (1, 3)
    },
}
FIGURES = ("accuracy", "recall", "false_alarm_rate", "recall_everywhere")


def read_sites(data: Path, layout: Layout) -> tuple[ModelSpec, list[tuple[str, Split]]]:
    spec, sites = None, []
    for group, sources in layout.items():
        for pattern, ways in sources:
            if not (files := [read_flows(path) for path in sorted(data.glob(pattern))]):
                raise SystemExit(f"Nothing in {data} matches {pattern}.")
            spec = spec or spec_for(files[0], "bilstm-host")
            splits = [labelled_samples(spec, flows).split() for flows in files]
            whole = [Samples.concatenate(parts) for parts in zip(*splits, strict=True)]
            for way in range(ways):
                sites.append((f"{group}.{len(sites)}", Split(*(part[way::ways] for part in whole))))
    assert spec
    return spec, sites


def results(data: Path, layout: Layout, seeds: int, rounds: int, validation: bool) -> Iterator[GroupResult]:
    spec, named = read_sites(data, layout)
    for seed in range(seeds):
        options, weights = ScenarioOptions(rounds=rounds, seed=seed), initial_weights(spec, seed)
        # Site numbers decide the first cohorts, which must not happen to be the groups.
        order = np.random.default_rng(seed).permutation(len(named))
        sites = [SiteData(named[i][0], (seed << 28) + (int(i) << 20), None, *named[i][1]) for i in order]
        if validation:
            sites = [replace(site, test=site.validation) for site in sites]
        test = Samples.concatenate([site.test for site in sites])
        whole = Scenario(options, spec, charter_for(options, spec, len(weights)), weights, sites, test)
        groups = split_into_groups(whole, [f"{group}={group}.*" for group in layout])
        yield from compare(whole, groups, list(Method))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--validation", action="store_true", help="score validation flows, and no test flow")
    arguments = parser.parse_args()
    print(
        "| Data | Group | Method | Accuracy | Recall | False alarms | In the worst seed | Recall on all groups |"
    )
    print("|---" * 8 + "|")
    for title, layout in LAYOUTS.items():
        rows = defaultdict(list)
        for result in results(
            arguments.data, layout, arguments.seeds, arguments.rounds, arguments.validation
        ):
            rows[result.group, result.method].append([getattr(result, figure) for figure in FIGURES])
        for (group, method), runs in rows.items():
            figures = np.array(runs, float)
            cells = np.insert(figures.mean(axis=0), 3, figures[:, 2].max())
            texts = ["no attacks" if np.isnan(cell) else f"{cell:.2%}" for cell in cells]
            print(f"| {' | '.join([title, group, method, *texts])} |", flush=True)


if __name__ == "__main__":
    main()
