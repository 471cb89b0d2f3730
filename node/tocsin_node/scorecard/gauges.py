"""The scorecard as Prometheus metrics."""

from collections.abc import Iterable
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tocsin_node.scorecard.card import site_score


class ScoreCollector(Collector):
    def __init__(self, model_file: Path, state: Path) -> None:
        self._model_file, self._state = model_file, state

    def collect(self) -> Iterable[Metric]:
        score = site_score(self._model_file, self._state)
        if score.model_round is not None:
            yield GaugeMetricFamily(
                "tocsin_model_in_use_round", "The round of the model in use.", score.model_round
            )
        if not score.rounds:
            return
        card = score.rounds[-1]
        yield GaugeMetricFamily("tocsin_scorecard_round", "The round last measured.", card.round)
        for name, meaning, figure, whole in (
            ("drill_recall", "The share of drills found.", "drills_found", card.drills),
            (
                "incident_recall",
                "The share of this site's incidents found.",
                "incidents_found",
                card.incidents,
            ),
            ("false_alerts_per_day", "On this site's newest benign flows.", "false_alerts_per_day", 1),
            ("false_alarm_rate", "The share of those flows flagged.", "false_alarm_rate", 1),
        ):
            gauge = GaugeMetricFamily(f"tocsin_{name}", meaning, labels=["model"])
            for model, showing in card.models.items():
                if (value := getattr(showing, figure)) is not None:
                    gauge.add_metric([model], value / whole)
            yield gauge
