"""What an attacker can work out in a round, from the ledger and its own true flows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.rules import Score
from tocsin_node.learning.scoring import Trial
from tocsin_node.learning.view import RoundView


@dataclass(frozen=True)
class Insight:
    view: RoundView
    charter: Charter
    weights: Floats
    """The round's model."""
    means: Mapping[int, NDArray[np.floating]]
    """The mean update of each cohort that this round has opened so far."""
    make_trial: Callable[[], Trial]
    score: Callable[[Trial, NDArray[np.floating], int], Score]
    """What an honest scorer would say of a mean of that many sites."""

    @cached_property
    def trial(self) -> Trial:
        return self.make_trial()

    def damage(self, change: NDArray[np.floating]) -> float:
        """How much worse a change to the model makes it on the attacker's true flows."""
        validator = self.trial.validator
        after = validator.measure((self.weights + change).astype(np.float32))
        return validator.cost(after) - validator.cost(self.trial.before)
