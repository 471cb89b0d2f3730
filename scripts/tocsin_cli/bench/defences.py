"""Aggregation rules to compare Tocsin with. Each gets every site's update in the clear."""

import numpy as np
from numpy.typing import NDArray

from tocsin_cli.bench.scenario import Scenario
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples

Update = NDArray[np.floating]


class Defence:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.tolerated = (len(scenario.sites) - 1) // 3
        """How many attackers the robust rules allow for. None is told how many there are."""

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        """The change to make to the model, from one row for each site."""
        raise NotImplementedError


class FedAvg(Defence):
    """The mean, weighted by each site's number of training flows (McMahan et al., 2017)."""

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        mean: Update = np.average(
            updates, axis=0, weights=[len(site.training) for site in self.scenario.sites]
        )
        return mean


class Median(Defence):
    """The median of each weight's changes (Yin et al., 2018)."""

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        median: Update = np.median(updates, axis=0)
        return median


class TrimmedMean(Defence):
    """The mean of each weight's changes, less the highest and lowest (Yin et al., 2018)."""

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        mean: Update = np.sort(updates, axis=0)[self.tolerated : len(updates) - self.tolerated].mean(axis=0)
        return mean


class Krum(Defence):
    """Multi-Krum: the mean of the updates closest to their neighbours (Blanchard et al., 2017)."""

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        kept = len(updates) - self.tolerated
        distances = np.array([np.square(updates - update).sum(axis=1) for update in updates])
        scores = np.sort(distances, axis=1)[:, 1 : max(2, kept - 1)].sum(axis=1)
        mean: Update = updates[np.argsort(scores, kind="stable")[:kept]].mean(axis=0)
        return mean


class FlTrust(Defence):
    """Weighs updates by their agreement with a server's own, trained on a few clean flows (Cao et al., 2021)."""

    ROOT_FLOWS = 100  # of each of benign and attack

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        pooled = Samples.concatenate([site.training for site in scenario.honest])
        self._root = pooled.capped(self.ROOT_FLOWS, scenario.options.seed)
        self._settings = TrainingSettings.model_validate(scenario.charter.training)

    def aggregate(self, updates: Floats, weights: Floats, round: int) -> Update:
        own = train(self.scenario.spec, weights, self._root, self._settings, round) - weights
        directions = updates / np.maximum(np.linalg.norm(updates, axis=1, keepdims=True), 1e-12)
        agreement = np.maximum(directions @ own, 0)
        mean: Update = np.linalg.norm(own) * (agreement @ directions) / max(agreement.sum(), 1e-12)
        return mean


DEFENCES: dict[str, type[Defence]] = {
    "fedavg": FedAvg,
    "median": Median,
    "trimmed-mean": TrimmedMean,
    "krum": Krum,
    "fltrust": FlTrust,
}
