"""The points at which an attacker can depart from an honest site."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training.samples import Samples
from tocsin_ledger.rules import FLAGGED, MAX_LEVEL, Report, Score
from tocsin_ledger.terms import Phase, bitmap_of
from tocsin_node.attacks.insight import Insight
from tocsin_node.learning.view import RoundView
from tocsin_sealing import Packing

Learn = Callable[[Samples], Floats]
"""Trains on these samples from the round's model, and gives the change in the weights."""

PRAISE = Score(-MAX_LEVEL, -MAX_LEVEL)
DAMNATION = FLAGGED


class AttackSetting(BaseModel):
    """All that an attacker knows beyond its own flows and the ledger."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: str
    colluders: tuple[int, ...] = ()
    """The site numbers of all attackers."""
    lie: bool = False
    """Whether it scores as `collude` does, whatever its kind."""
    family: str | None = None
    """The attack family to hide."""
    victim: int | None = None
    """The site to frame. By default it is the first honest partner that the attacker has."""


class Attack:
    """Honest in every respect until a subclass overrides one."""

    always_lies = False
    disguised: bool | None = None
    """Whether its update is shortened and noised, so that only the direction differs from an honest one.
    By default it is, unless the attack forges its own."""
    insight: Insight
    """Of the round under way. It is set before each call below but `training`, `is_awake` and `poison`."""

    def __init__(self, setting: AttackSetting, spec: ModelSpec) -> None:
        self.setting, self.spec = setting, spec

    def allies(self, view: RoundView) -> int:
        """All attackers, as a bitmap."""
        return bitmap_of([view.site, *self.setting.colluders])

    def training(self, settings: TrainingSettings) -> TrainingSettings:
        """How it trains in every round. Nothing holds a site to the charter's settings."""
        return settings

    def is_awake(self, view: RoundView) -> bool:
        """While this is false, none of the methods below is used."""
        return True

    def poison(self, samples: Samples) -> Samples:
        """What the attacker trains on, and scores on, in place of its true flows."""
        return samples

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        """The change in the weights that it sends."""
        return learn(samples)

    def tamper(self, levels: NDArray[np.int64], packing: Packing) -> NDArray[np.int64]:
        """The quantised update, just before it is packed."""
        return levels

    def report(self, view: RoundView, scores: list[Score]) -> list[Score]:
        """Its scores of the cohorts. A liar praises each cohort with a colluder in it and damns the rest."""
        if not (self.always_lies or self.setting.lie):
            return scores
        return [PRAISE if cohort & self.allies(view) else DAMNATION for cohort in view.cohorts]

    def ballot(self, view: RoundView, scores: list[Score]) -> list[Score]:
        """Its scores of the candidates. A liar damns each one that its own measure does not favour."""
        if not (self.always_lies or self.setting.lie):
            return scores
        return [PRAISE if self.favours(s.total) else DAMNATION for s in scores]

    def withholds(self, view: RoundView, phase: Phase, revealed: Sequence[Report]) -> bool:
        """Whether it keeps back what it pledged, having seen what all would reveal. Only the simulator asks."""
        return False

    def favours(self, change: float) -> bool:
        """Whether a liar wants a candidate that changes its own loss by this much. By default, it wants harm."""
        return change > 0
