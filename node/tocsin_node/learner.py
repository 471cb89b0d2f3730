"""A site's part in learning: its update, its scores and its ballot. The node and the simulator share it."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from tocsin_detector.errors import DetectorError
from tocsin_detector.evaluation import Losses, losses
from tocsin_detector.network import weight_count
from tocsin_detector.samples import Samples
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training import train
from tocsin_detector.weights import Floats
from tocsin_ledger.charter import Charter
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules.scores import FLAGGED, Score, encode_scores, level_of
from tocsin_ledger.rules.steps import WEIGHT_SCALE
from tocsin_node.attacks import Attack, AttackSetting, build_attack
from tocsin_node.noise import gaussian, is_isolated
from tocsin_node.view import RoundView

__all__ = ["BudgetSpent", "Learner", "RoundView"]

VALIDATION_FLOWS = 256  # of each of benign and attack
TRIAL_STEPS = (0.25, 1.0)
OVERSIZE = 6.0  # times the median length of the other cohorts' mean updates
ISOLATION_NOISE = 1.0  # times the update's own length


class BudgetSpent(LedgerError):
    """The federation's privacy budget allows no further update."""


class Learner:
    """Keeps nothing between rounds. `seed` keys the noise, so a real site's must be secret and long."""

    def __init__(
        self,
        charter: Charter,
        training: Samples,
        validation: Samples,
        seed: int,
        attack: AttackSetting | None = None,
    ) -> None:
        try:
            self._spec = ModelSpec.model_validate(charter.model)
            self._settings = TrainingSettings.model_validate(charter.training)
        except ValidationError as error:
            raise DetectorError("The charter describes a model that this version cannot train.") from error
        if weight_count(self._spec) != charter.weight_count:
            raise DetectorError("The charter's number of weights is not that of its architecture.")
        self._charter, self._seed = charter, seed
        self._level = charter.quantum / WEIGHT_SCALE
        self._flows = (training, validation.capped(VALIDATION_FLOWS, self._number("validation", 0)))
        self.attack = build_attack(attack, self._spec) if attack else None
        self._poisoned = tuple(map(self.attack.poison, self._flows)) if self.attack else self._flows

    def propose(self, view: RoundView, weights: Floats) -> Floats:
        """The change that this site wants, before it is hidden, clipped and quantised."""

        def learn(samples: Samples) -> Floats:
            seed = self._number("training", view.number)
            return train(self._spec, weights, samples, self._settings, seed) - weights

        if attack := self._attacking(view):
            random = np.random.default_rng(self._number("attack", view.number))
            return attack.forge(learn, self._poisoned[0], weights, random).astype(np.float32)
        return learn(self._flows[0])

    def update(self, view: RoundView, weights: Floats) -> NDArray[np.int64]:
        """The site's update in whole levels, ready to pack."""
        if (last := self._charter.last_round) is not None and view.number > last:
            raise BudgetSpent(f"The privacy budget ended with round {last}.")
        change = self.propose(view, weights).astype(np.float64)
        attack = self._attacking(view)
        if not attack:
            change = self._hidden(view, change)
        # Rounding up with the fraction's probability leaves no bias to carry into the next round.
        dither = np.random.default_rng(self._number("rounding", view.number)).random(len(change))
        packing = self._charter.packing
        levels = np.clip(np.floor(change / self._level + dither), -packing.limit, packing.limit).astype(
            np.int64
        )
        return attack.tamper(levels, packing) if attack else levels

    def score(self, view: RoundView, weights: Floats, sums: Mapping[int, NDArray[np.int64] | None]) -> bytes:
        """A report on the opened cohorts, by index. A sum of None was out of range."""
        attack = self._attacking(view)
        validation = (self._poisoned if attack else self._flows)[1]
        before = losses(self._spec, weights, validation)
        means = {
            index: (total * (self._level / view.cohorts[index].bit_count())).astype(np.float32)
            for index, total in sums.items()
            if total is not None
        }
        lengths = {index: float(np.linalg.norm(mean)) for index, mean in means.items()}
        scores = [Score(None, None)] * len(view.cohorts)
        for index in sums:
            others = [length for other, length in lengths.items() if other != index]
            if index not in means or (len(others) > 1 and lengths[index] > OVERSIZE * np.median(others)):
                scores[index] = FLAGGED
            else:
                trials = [losses(self._spec, weights + s * means[index], validation) for s in TRIAL_STEPS]
                scores[index] = min((_score(before, after) for after in trials), key=lambda s: s.total)
        return encode_scores(attack.report(view, scores) if attack else scores)

    def vote(self, view: RoundView, weights: Floats, candidates: Sequence[Floats]) -> bytes:
        attack = self._attacking(view)
        validation = (self._poisoned if attack else self._flows)[1]
        before = losses(self._spec, weights, validation)
        scores = [_score(before, losses(self._spec, candidate, validation)) for candidate in candidates]
        return encode_scores(attack.ballot(view, scores) if attack else scores)

    def _hidden(self, view: RoundView, change: NDArray[np.float64]) -> NDArray[np.float64]:
        length = float(np.linalg.norm(change))
        if privacy := self._charter.privacy:
            # Other flows could give the opposite update, so the sensitivity is twice the bound.
            spread = 2 * privacy.norm * privacy.noise_multiplier
            noise = spread * gaussian(secrets.token_bytes(32), len(change))
            return change * (privacy.norm / max(length, privacy.norm)) + noise
        if self._charter.cohort_size > 1 and is_isolated(view.site, [*view.opened_rosters, *view.cohorts]):
            spread = ISOLATION_NOISE * length / np.sqrt(len(change))
            change = change + spread * gaussian(self._key("noise", view.number), len(change))
        return change

    def _attacking(self, view: RoundView) -> Attack | None:
        return self.attack if self.attack and self.attack.is_awake(view) else None

    def _key(self, purpose: str, round: int) -> bytes:
        return hashlib.sha256(f"tocsin learner {purpose} {round} {self._seed}".encode()).digest()

    def _number(self, purpose: str, round: int) -> int:
        return int.from_bytes(self._key(purpose, round)[:16])


def _score(before: Losses, after: Losses) -> Score:
    benign, attack = (
        None if b is None or a is None else level_of(a - b) for b, a in zip(before, after, strict=True)
    )
    return Score(benign, attack)
