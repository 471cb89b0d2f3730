"""The detector's accuracy on public captures, under plain federated averaging with no gate.

    python benchmarks/detector_quality.py DATA [--seed 0]

DATA holds iot-23/ and zeek/ with the labelled captures, and pcap/test7-malicious.*.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from tocsin_detector.alerts.calibration import Budget, Calibration
from tocsin_detector.alerts.scoring import Scorer, Threshold
from tocsin_detector.detector import Detector
from tocsin_detector.evaluation.samples import evaluate
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import read_flows
from tocsin_detector.model.file import Model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.model.weights import on_grid
from tocsin_detector.recipes import default_training
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples, labelled_samples

SPEC = ModelSpec()
ROUNDS = 25
CLIP = 0.125
FLOW_KEY = ["src_addr", "dst_addr", "src_port", "dst_port", "transport"]


def federate(sites: list[Samples], seed: int) -> Model:
    weights, seeds = initial_weights(SPEC, seed), np.random.default_rng(seed)
    for _ in range(ROUNDS):
        trained = [
            train(SPEC, weights, site, default_training(SPEC), int(seeds.integers(2**32))) for site in sites
        ]
        weights = on_grid(weights + np.mean(np.clip(trained - weights, -CLIP, CLIP), axis=0))
    return Model(SPEC, weights)


def sensor_agreement(model: Model, data: Path) -> None:
    def verdicts(suffix: str) -> pl.DataFrame:
        flows = read_flows(data / "pcap" / f"test7-malicious.{suffix}")
        judged = flows.table.hstack(Detector(model, Threshold()).score(flows))
        return judged.sort("time").unique(FLOW_KEY, keep="first")

    zeek = verdicts("conn.log.labeled")
    for suffix in ("eve.json.gz", "nfdump.csv", "pcap.gz"):
        both = zeek.join(verdicts(suffix), on=FLOW_KEY, nulls_equal=True)
        print(
            f"Zeek and {suffix}: {(both['flagged'] == both['flagged_right']).mean():.1%} of {len(both)} flows agree"
        )


def in_log_order(model: Model, captures) -> None:
    """A followed log comes a few lines at a time, in the order in which flows end."""
    same = []
    for flows in captures:
        windower, scorer = Windower(SPEC), Scorer(model)
        live = [scorer.windows(windower.feed(part))[0] > 0 for part in flows.table.iter_slices(20)]
        same.append(np.concatenate(live) == Detector(model, Threshold()).score(flows)["flagged"].to_numpy())
    print(
        f"Read 20 lines at a time: {np.concatenate(same).mean():.2%} of verdicts are those of the whole file"
    )


def on_a_new_site(model: Model, flows) -> list[float]:
    """Recall and false alarms after the first quarter: uncalibrated, by score alone, and by default."""
    flows = replace(flows, table=flows.table.sort("time", maintain_order=True))
    quarter = len(flows.table) // 4
    labels = flows.table["label"][quarter:]
    # Only the flows known to be benign are calibrated on.
    first = flows.table.head(quarter).with_columns(pl.col("label").fill_null("unknown"))
    thresholds = [Threshold()] + [
        Calibration("flow", first, Budget(false_alarm_rate=0.01, unfamiliar=unfamiliar)).fit(model).threshold
        for unfamiliar in (False, True)
    ]
    figures = []
    for threshold in thresholds:
        flagged = Detector(model, threshold).score(flows)["flagged"][quarter:]
        figures += [flagged.filter(labels != "benign").mean(), flagged.filter(labels == "benign").mean()]
    return [np.nan if figure is None else figure for figure in figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    paths = sorted([*options.data.glob("iot-23/*"), *options.data.glob("zeek/*.labeled.gz")])
    captures = [read_flows(path) for path in paths]
    splits = [labelled_samples(SPEC, flows).split() for flows in captures]

    model = federate([split.training for split in splits], options.seed)
    result = evaluate(SPEC, model.weights, Samples.concatenate([split.test for split in splits]))
    print(
        f"All {len(paths)} sites, last quarters: recall {result.recall:.4f}, false alarms {result.false_alarm_rate:.2%}"
    )
    sensor_agreement(model, options.data)
    in_log_order(model, captures)

    def show(name: str, figures) -> None:
        pairs = np.reshape(figures, (3, 2))
        print(
            f"{name[:34]:34}",
            *(f"{recall:9.3f} {alarms:6.2%}".replace("nan", "  -") for recall, alarms in pairs),
            flush=True,
        )

    print(f"{'Left out (recall, false alarms)':34} {'uncalibrated':>16} {'score alone':>16} {'default':>16}")
    rows = []
    for index, (path, flows) in enumerate(zip(paths, captures, strict=True)):
        others = [split.training for other, split in enumerate(splits) if other != index]
        rows.append(on_a_new_site(federate(others, options.seed), flows))
        show(path.name.removeprefix("CTU-"), rows[-1])
    show("Mean", np.nanmean(rows, axis=0))


if __name__ == "__main__":
    main()
