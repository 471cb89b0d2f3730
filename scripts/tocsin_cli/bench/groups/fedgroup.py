"""The FedGroup method: sites search a grid, their group averages the best settings, and each site fits with those.

Only settings pass between sites, so there is nothing to seal or gate, and it exists in the simulator alone.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import geometric_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tocsin_cli.bench.setup import Method
from tocsin_cli.errors import CliError
from tocsin_detector.training.samples import Samples
from tocsin_node.learning.fixed_traffic import SiteData

try:
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import VotingClassifier
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier
    from threadpoolctl import threadpool_limits
except ImportError:
    raise CliError("The FedGroup methods need scikit-learn: pip install 'tocsin[fedgroup]'.") from None

FLOWS_PER_CLASS = 2000
GRIDS: dict[Method, dict[str, tuple[float, ...]]] = {
    Method.TREE: {"max_depth": (4, 8, 16), "min_samples_leaf": (16, 4, 1)},
    Method.LOGISTIC: {"C": (0.1, 1.0, 10.0, 100.0)},
}
"""Simplest first, since the first of equals wins."""


class FedGroup:
    def __init__(self, sites: Sequence[SiteData], seed: int) -> None:
        self._seed = seed
        self._sites = [(s.training.capped(FLOWS_PER_CLASS, seed), s.validation) for s in sites]
        self._settings: dict[Method, dict[str, float]] = {}

    def settings(self, method: Method) -> dict[str, float]:
        """The mean of the sites' best settings: the geometric one, as the grids are geometric."""
        if method not in self._settings:
            grid = [
                dict(zip(GRIDS[method], values, strict=True)) for values in product(*GRIDS[method].values())
            ]
            # Every setting is the same to a site with one class, so it has no say.
            best = [
                self._best(method, grid, training, validation)
                for training, validation in self._sites
                if _has_both(training) and len(validation)
            ] or grid[:1]
            self._settings[method] = {name: geometric_mean(each[name] for each in best) for name in grid[0]}
        return self._settings[method]

    def flaggers(self, method: Method) -> list[Callable[[Samples], NDArray[np.bool_]]]:
        def model() -> Any:
            if method is Method.ENSEMBLE:
                members = [(each.value, self._model(each, self.settings(each))) for each in GRIDS]
                return VotingClassifier(members, voting="soft")
            return self._model(method, self.settings(method))

        return [_fit(model(), training) for training, _ in self._sites]

    def _best(
        self, method: Method, grid: Sequence[dict[str, float]], training: Samples, validation: Samples
    ) -> dict[str, float]:
        def balanced_accuracy(settings: dict[str, float]) -> float:
            hostile = validation.targets != 0
            right = _fit(self._model(method, settings), training)(validation) == hostile
            return float(np.mean([right[kind].mean() for kind in (hostile, ~hostile) if kind.any()]))

        return max(grid, key=balanced_accuracy)

    def _model(self, method: Method, settings: Mapping[str, float]) -> Any:
        if method is Method.TREE:
            return DecisionTreeClassifier(
                **{k: round(v) for k, v in settings.items()}, random_state=self._seed
            )
        return LogisticRegression(**settings, max_iter=200)


@dataclass(frozen=True, eq=False)
class _Fitted:
    model: Any

    def __call__(self, samples: Samples) -> NDArray[np.bool_]:
        return np.asarray(self.model.predict(samples.inputs[:, -1]), np.bool_)


def _fit(model: Any, training: Samples) -> _Fitted:
    """These models read the judged flow alone, without its host's history."""
    model = model if _has_both(training) else DummyClassifier()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        return _Fitted(model.fit(training.inputs[:, -1], training.targets != 0))


def _has_both(samples: Samples) -> bool:
    return 0 < int(np.count_nonzero(samples.targets)) < len(samples)
