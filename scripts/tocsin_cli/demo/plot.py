"""The demo's picture: detection and trust, round by round."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.evaluation.metrics import Evaluation
from tocsin_ledger.record.types import Round
from tocsin_ledger.terms import TRUST_SCALE

BLUE, RED = "#0072b2", "#d55e00"


def plot(path: Path, scenario: Scenario, rounds: Sequence[Round], results: Sequence[Evaluation]) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    detection, trust = figure.subplots(1, 2)
    numbers = [round_.number for round_ in rounds]
    detection.plot(numbers, [r.recall for r in results], "o-", color=BLUE, label="recall")
    detection.plot(numbers, [r.false_alarm_rate for r in results], "s--", color=RED, label="false alarms")
    detection.yaxis.set_major_formatter(PercentFormatter(1))
    detection.set_title("Detection on held-out flows" + (" (synthetic)" if scenario.synthetic else ""))

    trusts = [rounds[0].trust_before, *(round_.trust_after for round_ in rounds)]
    labels = {False: "honest site", True: "attacker"}
    for number, site in enumerate(scenario.sites):
        attacks = site.attack is not None
        levels = [each.levels[number] / TRUST_SCALE for each in trusts]
        style = "x--" if attacks else "-"
        trust.plot(
            [0, *numbers],
            levels,
            style,
            color=RED if attacks else BLUE,
            alpha=0.7,
            label=labels.pop(attacks, None),
        )
    trust.set_title("Trust on the ledger")

    for axes in (detection, trust):
        axes.set(xlabel="Round", ylim=(-0.03, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
