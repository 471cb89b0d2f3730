"""Real federations to try the gate on: a site for each capture, or for each network."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from tocsin_cli.bench.scenario import Scenario, build_scenario
from tocsin_cli.bench.setup import ScenarioOptions, SplitKind
from tocsin_cli.bench.sources import Sources, split_in_time
from tocsin_detector.evaluation.networks import read_index
from tocsin_detector.features import default_spec
from tocsin_detector.flows import Flows, read_flows
from tocsin_detector.training.samples import Samples, Split

SETS = ("captures", "networks")
FEWEST_FLOWS = 100


@cache
def sites_in(data: Path, name: str, tuning: bool) -> list[tuple[str, Split]]:
    """For `tuning`, the quarter of each capture that results are measured on is never read."""
    if name == "captures":
        paths = (*sorted(data.glob("iot-23/*")), *sorted(data.glob("zeek/*.labeled.gz")))
        captures = [(path.name, read_flows(path)) for path in paths]
    else:
        captures = [(capture.network, capture.read()) for capture in read_index(data / "networks/index.tsv")]
    splits: dict[str, list[Split]] = defaultdict(list)
    for number, (site, flows) in enumerate(captures):
        if flows.table["label"].count() >= FEWEST_FLOWS:
            splits[site].append(split_in_time(default_spec(), _earlier(flows) if tuning else flows, number))
    return [
        (site, Split(*map(Samples.of_captures, zip(*parts, strict=True)))) for site, parts in splits.items()
    ]


def scenario_of(sites: list[tuple[str, Split]], honest: int, options: ScenarioOptions) -> Scenario:
    """The seed draws the honest sites, until some of them have attacks to find."""
    random, chosen = np.random.default_rng([options.seed, honest]), list[tuple[str, Split]]()
    while sum(split.test.targets.any() for _, split in chosen) < 2:
        chosen = [sites[index] for index in sorted(random.permutation(len(sites))[:honest])]
    options = replace(options, data=(Path("sites"),), split=SplitKind.FILE)
    return build_scenario(options, Sources(default_spec(), chosen, []))


def _earlier(flows: Flows) -> Flows:
    table = flows.table.sort("time", maintain_order=True)
    return replace(flows, table=table.filter(pl.col("label").cum_count() <= table["label"].count() * 3 // 4))
