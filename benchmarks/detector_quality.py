"""The field test's harder cases: evasion, followed logs, calibration, and a member's later traffic.

python benchmarks/detector_quality.py INDEX [--seed 0]
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tocsin_cli.bench.field import Field, Networks, read_networks
from tocsin_cli.bench.runs import POOLED, TOCSIN
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.alerts.calibration import Budget, Calibration
from tocsin_detector.alerts.judge import Judge
from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.detector import Detector
from tocsin_detector.evaluation.field import field_report, try_capture
from tocsin_detector.flows import Flows
from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.model.file import Model

FOLDS, ALERTS_A_DAY = 7, 10
HOSTILE = (pl.col("label") != BENIGN).fill_null(False)


def evasions(flows: Flows, random: np.random.Generator) -> dict[str, Flows]:
    table = flows.table.sort("time", maintain_order=True)
    time, stretch = pl.col("time"), pl.Series(random.uniform(0.5, 1.5, len(table)))
    jittered = time.first() + (time.diff().fill_null(0) * pl.col("stretch")).cum_sum()
    port = {"src_port": pl.lit(53, pl.Int32)}
    padding = {
        f"{side}bytes": pl.col(f"{side}bytes") + 100 * pl.col(f"{side}packets")
        for side in ("", "src_", "dst_")
    }
    jitter = {"time": jittered.over("src_addr", "dst_addr", "label")}
    changes = {
        "Unchanged": {},
        "Source port 53": port,
        "100 bytes more in each packet": padding,
        "50% jitter": jitter,
        "All three": port | padding | jitter,
    }
    return {
        name: replace(
            flows,
            table=table.with_columns(stretch=stretch)
            .with_columns(pl.when(HOSTILE).then(new).otherwise(old).alias(old) for old, new in change.items())
            .drop("stretch"),
        )
        for name, change in changes.items()
    }


def as_followed(model: Model, flows: Flows) -> np.ndarray:
    """Whether each flow gets the whole file's verdict when the log comes a few lines at a time."""
    judge = Judge(model.spec)
    live = [judge.judge(model, Threshold(), part).scores > 0 for part in flows.table.iter_slices(50)]
    return np.concatenate(live) == Detector(model, Threshold()).score(flows)["flagged"].to_numpy()


def earlier(flows: Flows, share: float) -> Flows:
    return replace(
        flows, table=flows.table.sort("time", maintain_order=True).head(int(share * len(flows.table)))
    )


def calibrated(model: Model, flows: Flows) -> tuple[int, float]:
    """The alerts and days of a long capture's second half, when it is calibrated on the first. Attacks are left out."""
    table = flows.table.filter(~HOSTILE)
    start, end = table["time"].min(), table["time"].max()
    if start is None or end - start < 12 * 3600:
        return 0, 0
    first, second = (
        replace(flows, table=table.filter((pl.col("time") > (start + end) / 2) == late))
        for late in (False, True)
    )
    threshold = Calibration.gather(model, [first], Budget(alerts_per_day=ALERTS_A_DAY)).fit(model).threshold
    return len(Detector(model, threshold).alerts(second)), (end - start) / 2 / 86_400


def left_out(networks: Networks, seed: int) -> None:
    names, random = sorted(networks.samples), np.random.default_rng(seed)
    results, same, budgets = defaultdict(list), [], []
    for fold in range(FOLDS):
        model = networks.train([name for name in names if name not in names[fold::FOLDS]])
        for capture, flows in networks.flows.items():
            if capture.network in names[fold::FOLDS]:
                for name, changed in evasions(flows, random).items():
                    results[name].append(try_capture(model, capture, changed))
                same.append(as_followed(model, flows))
                budgets.append(calibrated(model, flows))
    for name, each in results.items():
        report = field_report(each)
        print(f"{name}: {report['found']} of {report['incidents']} incidents, and {report['found_at']}")
    print(
        f"Read 50 lines at a time: {np.concatenate(same).mean():.2%} of verdicts are those of the whole file"
    )
    rates = sorted(round(alerts / days, 1) for alerts, days in budgets if days)
    print(f"Calibrated to {ALERTS_A_DAY} alerts a day, each long capture's second half raised {rates}")


def members(field: Field, networks: Networks) -> None:
    """Every network trains, through the gate, on the first three quarters of its captures."""
    past = Networks(field, {capture: earlier(flows, 0.75) for capture, flows in networks.flows.items()})
    model, results = past.train(sorted(past.samples)), []
    for capture, flows in networks.flows.items():
        is_later = pl.int_range(pl.len()) >= len(past.flows[capture].table)
        table = earlier(flows, 1).table.with_columns(pl.when(is_later).then("label"))
        results.append(try_capture(model, capture, replace(flows, table=table)))
    report = field_report(results)
    print(
        f"Members' last quarters: {report['found']} of {report['incidents']} incidents, and "
        f"{report['false_pairs']} of {report['benign_pairs']} benign pairs ({report['false_pair_rate']:.2%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    field = Field(options.index, ScenarioOptions(seed=options.seed, attackers=0), POOLED, unlabelled=False)
    networks = read_networks(field)
    left_out(networks, options.seed)
    members(replace(field, defence=TOCSIN), networks)


if __name__ == "__main__":
    main()
