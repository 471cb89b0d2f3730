"""What a round costs each role as the sites and the model grow, and a straight line through each cost."""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from growth_run import MEASURED_ROUND, ROLES, Run, run
from rich.console import Console
from rich.table import Table
from scipy.optimize import nnls
from scratch import run_in_scratch

from tocsin_cli.bench.scenario import Scenario, build_scenario, charter_for
from tocsin_cli.bench.setup import MAX_SITES, ScenarioOptions
from tocsin_detector.model.torch_runner import initial_weights, weight_count

FEWEST_SITES = 6
SITES_OF_LARGER_MODELS = 12
MOST_TIMES = 3
FORECASTS = {"sites": (1000, 1, "A site"), "weights": (20_000, 1000, "1,000 weights")}
"""How far each line is carried, and the step and heading of its slope."""
UNITS = {
    "cpu": ("CPU, s", 1),
    "memory": ("memory, MiB", 2**20),
    "traffic": ("traffic, MB", 1e6),
    "gas": ("gas, thousands", 1e3),
    "path": ("critical path, s", 1),
    "largest gas": ("largest call, thousands of gas", 1e3),
}
COSTS = [(role, measure) for measure in list(UNITS)[:4] for role in ROLES]
COSTS += [("round", measure) for measure in ("path", "gas", "largest gas")]


def scenario_of(sites: int, times: int) -> Scenario:
    """The window BiLSTM, widened until it has about that many `times` its weights."""
    # One more round is allowed, because the call that ends a round also deals the next.
    scenario = build_scenario(
        ScenarioOptions(model="bilstm-host", sites=sites, attackers=0, rounds=MEASURED_ROUND + 1)
    )
    spec = usual = scenario.spec
    while weight_count(spec) < times * len(scenario.weights):
        embedding = spec.embedding + 1
        hidden = round(usual.hidden * embedding / usual.embedding)
        spec = usual.model_copy(update={"embedding": embedding, "hidden": hidden})
    weights = initial_weights(spec, scenario.options.seed)
    charter = charter_for(scenario.options, spec, len(weights))
    return replace(scenario, spec=spec, weights=weights, charter=charter)


def line_through(points: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """A fixed cost and a cost for each unit, neither negative, with the least relative error."""
    sizes, costs = np.array(points).T
    fixed, each = nnls(np.stack([1 / costs, sizes / costs], axis=1), np.ones(len(costs)))[0]
    return float(fixed), float(each)


def fit(runs: Sequence[Run], size: str) -> list[dict[str, Any]]:
    """Each cost as a line in `size`. A line always fits two points, so each is also put to two tests."""
    fits = []
    for role, measure in COSTS:
        points = sorted((getattr(r, size), r.costs[role][measure]) for r in runs if role in r.costs)
        if len(points) < 3:
            continue
        (fixed, each), (blind_fixed, blind_each) = line_through(points), line_through(points[:-1])
        (smaller, lower), (largest, highest) = points[-2:]
        fits.append(
            {
                "role": role,
                "measure": measure,
                "fixed": fixed,
                "each": each,
                "exponent": math.log(highest / lower) / math.log(largest / smaller),
                "blind_error": (blind_fixed + blind_each * largest) / highest - 1,
            }
        )
    return fits


def measure(settings: argparse.Namespace, folder: Path) -> dict[str, Any]:
    wanted = [(sites, 1) for sites in sorted(set(settings.sites))]
    larger = (
        [(SITES_OF_LARGER_MODELS, times) for times in sorted({1, *settings.times})] if settings.times else []
    )
    runs = {}
    for sites, times in dict.fromkeys(wanted + larger):
        print(f"Running {sites} sites with {times} times the model.", file=sys.stderr)
        runs[sites, times] = run(scenario_of(sites, times), folder / f"{sites}-{times}")
    series = {"sites": [runs[key] for key in wanted], "weights": [runs[key] for key in larger]}
    return {
        size: {"runs": [asdict(each) for each in found], "fits": fit(found, size)}
        for size, found in series.items()
        if found
    }


def show(report: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, width=150)
    for size, series in report.items():
        runs, fits = series["runs"], {(fit["role"], fit["measure"]): fit for fit in series["fits"]}
        far, step, each_step = FORECASTS[size]
        headings = [f"{each[size]:,}" for each in runs]
        headings += ["Fixed", each_step, f"At {far:,}", "Exponent", "Blind error"] if fits else []
        table = Table("Cost", "Of", *headings, title=f"A round, by the number of {size}", box=None)
        for role, name in COSTS:
            heading, unit = UNITS[name]
            cells = [_figure(r["costs"][role][name] / unit) if role in r["costs"] else "" for r in runs]
            if line := fits.get((role, name)):
                parts = (line["fixed"], line["each"] * step, line["fixed"] + line["each"] * far)
                cells += [_figure(part / unit) for part in parts]
                cells += [f"{line['exponent']:.2f}", f"{line['blind_error']:+.0%}"]
            table.add_row(heading, role, *cells)
        shares = (each["costs"]["round"]["gas"] / each["sites"] / 1e3 for each in runs)
        table.add_row(UNITS["gas"][0], "round, a site", *map(_figure, shares))
        console.print(table)
    console.print(
        "\nThe exponent is that of the growth between the two largest runs: above 1 is faster than linear.\n"
        "The blind error is that of a line fitted without the largest run, in predicting it.\n"
        "The critical path gives each member the whole machine, and leaves out polling, block times and the network."
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="*", default=[6, 12, 30, 60, 100])
    parser.add_argument(
        "--times", type=int, nargs="*", default=[2, 3], help="sizes of model to run with 12 sites"
    )
    parser.add_argument("--json", action="store_true")
    settings = parser.parse_args()
    if not all(FEWEST_SITES <= sites < MAX_SITES for sites in settings.sites):
        parser.error(
            f"--sites takes {FEWEST_SITES} to {MAX_SITES - 1}, which leaves a place for the aggregator"
        )
    if not all(1 <= times <= MOST_TIMES for times in settings.times):
        parser.error(f"--times takes 1 to {MOST_TIMES}, beyond which the contract cannot check the model")
    run_in_scratch(lambda folder: measure(settings, folder), show, settings.json)


if __name__ == "__main__":
    main()
