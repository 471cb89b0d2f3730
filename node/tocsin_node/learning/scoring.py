"""What an honest scorer says of a cohort's sum and of a candidate. docs/gate.md gives the reasons."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.losses import kinds_of, misnamed
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import is_simulated
from tocsin_ledger.rules import Score, level_of
from tocsin_node.learning.lies import Lies
from tocsin_node.learning.validation import Measure, Validator

HARM, CONFUSION = 1.0, 0.1  # nats, when a cohort's whole sum is applied
OBJECTION = 0.15  # the further share of some traffic that is misjudged
SLACK = 0.02  # nats above the model in use


class Weighed(NamedTuple):
    """A cohort's whole sum, as a share of what a scorer blames, and of what it objects to."""

    harm: float
    doubt: float


class Trial:
    """Tries changes to the round's model, against that model and against the one that the site uses."""

    def __init__(
        self,
        spec: ModelSpec,
        flows: Samples,
        weights: Floats,
        lies: Lies,
        in_use: Floats | None = None,
    ) -> None:
        self.validator, self.lies = Validator(spec, flows), lies
        self._spec, self._flows, self._weights = spec, flows, weights
        self.before = self.validator.measure(weights)
        self._best = self.before if in_use is None or in_use is weights else self.validator.measure(in_use)

    def of_cohort(self, mean: Floats, sites: int) -> Score:
        # For three sites this is their sum. It holds as much noise whatever their number.
        stretched = np.float32(math.sqrt(3 * sites)) * mean
        # Without drills each honest cohort undoes some of the others' work, so it is tried at about its share.
        tried = mean if self._spec.memory else mean / np.float32(3)
        after = self._weights + tried
        harm, doubt = self.weigh(stretched)
        score = self._score(self.validator.measure(after), harm > 1)
        return replace(score, flagged=score.flagged or doubt > 1 or self._misnames(after))

    def of_candidate(self, weights: Floats) -> Score:
        after = self.validator.measure(weights)
        # Held to the best model and not only to the last, or small losses would add up.
        worse = after.loss > max(self.before.loss, self._best.loss + SLACK)
        return self._score(after, worse or self._misnames(weights))

    def harm(self, change: Floats) -> float:
        return self.weigh(change).harm

    def weigh(self, change: Floats) -> Weighed:
        """With drills all sites teach much the same, so no honest sum leans or loses much.

        Without them honest sums may do either, but they do not lean and confuse the classes at once.
        """
        after, lean = self.validator.measure(self._weights + change), self.lies.lean(change)
        if self._spec.memory:
            # Blame must spare every honest sum, which leaves a poisoner room. An objection costs no trust.
            lost = after.loss - self.before.loss
            return Weighed(max(lean, lost / HARM), lost / (2 * OBJECTION))
        # A sum that confuses them five times as much is harmful however it leans.
        return Weighed(max(lean, 1 / 5) * (self.validator.confusion(after) - self._confusion) / CONFUSION, 0)

    @cached_property
    def _confusion(self) -> float:
        return self.validator.confusion(self.before)

    def need(self) -> float:
        """How badly the round's model serves the site: 1 or more if some of its traffic is often misjudged."""
        return float(self.before.errors.max(initial=0)) / (2 * OBJECTION)

    def slipping(self) -> list[str]:
        """The site's own families that the round's model misjudges more often than the model in use does."""
        slips = self.before.errors > self._best.errors + OBJECTION / 5
        return list(compress(self.validator.families, slips))

    def _misnames(self, weights: Floats) -> bool:
        """The loss says nothing of an alert's kind, by which rules suppress alerts."""
        if not self._spec.memory or not len(self._drills):
            return False
        share = misnamed(self._spec, weights, self._drills)
        return share > OBJECTION and share > self._misnamed

    @cached_property
    def _misnamed(self) -> float:
        return misnamed(self._spec, self._weights, self._drills)

    @cached_property
    def _drills(self) -> Samples:
        return self._flows[is_simulated(self._flows) & (kinds_of(self._flows) >= 0)]

    def _score(self, after: Measure, worse: bool) -> Score:
        before = self.before
        benign, attack = (
            None if new is None or old is None else level_of(new - old)
            for new, old in ((after.benign, before.benign), (after.attack, before.attack))
        )
        # The share misjudged stops at 1, but the loss goes on showing a change that buries those flows deeper.
        lost = (after.errors > self._best.errors + OBJECTION) & (after.depths > before.depths + OBJECTION / 2)
        return Score(benign, attack, bool(lost.any()), worse)
