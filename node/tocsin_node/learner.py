"""A site's part in learning: its update, its scores and its ballot. The node and the simulator share it."""

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from tocsin_detector.decoys import for_validation
from tocsin_detector.errors import DetectorError
from tocsin_detector.network import weight_count
from tocsin_detector.samples import Samples
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training import train
from tocsin_detector.weights import Floats
from tocsin_ledger.charter import Charter
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules import is_isolated
from tocsin_ledger.rules.scores import FLAGGED, Score, encode_scores
from tocsin_ledger.rules.steps import WEIGHT_SCALE
from tocsin_node.attacks import Attack, AttackSetting, build_attack
from tocsin_node.noise import gaussian
from tocsin_node.trial import Trial, scoring_flows, with_every_family
from tocsin_node.view import RoundView

__all__ = ["BudgetSpent", "Learner", "RoundView"]

ISOLATION_NOISE = 1.25  # times the usual noise, while recent rosters can be solved for this site
LASTING_ROUNDS = 32  # one noise vector for ever would push the weights ever further its way
LONGEST_TRIED = 2  # reaches; the noise of a privacy budget would make every longer step look harmful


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
        if not self._spec.label_free:
            validation = with_every_family(validation, training, self._number("families", 0))
        validation = for_validation(self._spec, validation, self._number("decoys", 0))
        self._flows = (
            training,
            scoring_flows(validation, self._settings.balance, self._number("validation", 0)),
        )
        self.attack = build_attack(attack, self._spec) if attack else None
        self._poisoned = tuple(map(self.attack.poison, self._flows)) if self.attack else self._flows

    def propose(self, view: RoundView, weights: Floats) -> Floats:
        """The change that this site wants, before it is shortened, hidden and rounded."""

        def learn(samples: Samples) -> Floats:
            seed = self._number("training", view.number)
            return train(self._spec, weights, samples, self._settings, seed) - weights

        if attack := self.attacking(view):
            random = np.random.default_rng(self._number("attack", view.number))
            return attack.forge(learn, self._poisoned[0], weights, random).astype(np.float32)
        return learn(self._flows[0])

    def update(self, view: RoundView, weights: Floats) -> NDArray[np.int64]:
        """The site's update in whole levels, ready to pack."""
        return self.quantise(view, self.propose(view, weights))

    def quantise(self, view: RoundView, proposal: Floats) -> NDArray[np.int64]:
        if (last := self._charter.last_round) is not None and view.number > last:
            raise BudgetSpent(f"The privacy budget ended with round {last}.")
        attack = self.attacking(view)
        change = proposal if attack and not attack.disguised else self._hidden(view, proposal)
        # Rounding up with the fraction's probability leaves no bias to carry into the next round.
        dither = np.random.default_rng(self._number("rounding", view.number)).random(len(change))
        packing = self._charter.packing
        levels = np.clip(np.floor(change / self._level + dither), -packing.limit, packing.limit).astype(
            np.int64
        )
        return attack.tamper(levels, packing) if attack else levels

    def score(self, view: RoundView, weights: Floats, sums: Mapping[int, NDArray[np.int64] | None]) -> bytes:
        """A report on the opened cohorts, by index. A sum of None was out of range."""
        attack = self.attacking(view)
        trial = Trial(self._spec, weights, (self._poisoned if attack else self._flows)[1])
        scores = [Score(None, None)] * len(view.cohorts)
        for index, total in sums.items():
            sites = view.cohorts[index].bit_count()
            mean = None if total is None else (total * (self._level / sites)).astype(np.float32)
            longest = self._longest(sites)
            if mean is None or _rms(mean) > longest:
                scores[index] = FLAGGED
            else:
                share = min(1, LONGEST_TRIED * self._charter.reach / longest) if self._charter.privacy else 1
                scores[index] = trial.of_cohort(np.float32(share) * mean)
        return encode_scores(attack.report(view, scores) if attack else scores)

    def vote(self, view: RoundView, weights: Floats, candidates: Sequence[Floats]) -> bytes:
        attack = self.attacking(view)
        trial = Trial(self._spec, weights, (self._poisoned if attack else self._flows)[1])
        scores = [trial.of_candidate(candidate) for candidate in candidates]
        return encode_scores(attack.ballot(view, scores) if attack else scores)

    def shortened(self, proposal: Floats) -> NDArray[np.float64]:
        """The proposal, cut to the charter's reach: an honest site's true update."""
        reach = self._charter.reach
        return proposal.astype(np.float64) * (reach / max(_rms(proposal), reach))

    def _hidden(self, view: RoundView, proposal: Floats) -> NDArray[np.float64]:
        charter = self._charter
        change = self.shortened(proposal)
        if charter.privacy:
            return change + self._most_noise() * gaussian(secrets.token_bytes(32), len(change))
        spread = charter.noise * _rms(change)
        if is_isolated(view.site, [*view.opened_rosters, *view.cohorts]):
            spread *= ISOLATION_NOISE
        # Keyed by the change too: the same noise on two different updates would cancel in their difference.
        fresh = gaussian(self._key("noise", view.number) + change.tobytes(), len(change))
        # Fresh noise alone would average out of an update that a site sends round after round.
        lasting = gaussian(self._key("lasting noise", (view.number - 1) // LASTING_ROUNDS), len(change))
        return change + spread * (fresh + lasting) / math.sqrt(2)

    def _most_noise(self) -> float:
        """The largest standard deviation of an honest site's noise on one weight."""
        charter = self._charter
        if charter.privacy:
            # Other flows could give the opposite update, so the sensitivity is twice the longest one.
            return 2 * charter.reach * math.sqrt(charter.weight_count) * charter.privacy.noise_multiplier
        return ISOLATION_NOISE * charter.noise * charter.reach

    def _longest(self, sites: int) -> float:
        """What the mean of that many honest updates never exceeds: their noise and rounding are independent."""
        variance = (self._most_noise() ** 2 + self._level**2 / 4) / sites
        return math.sqrt(self._charter.reach**2 + variance) * (
            1.02 + 6 / math.sqrt(self._charter.weight_count)
        )

    def attacking(self, view: RoundView) -> Attack | None:
        return self.attack if self.attack and self.attack.is_awake(view) else None

    def _key(self, purpose: str, round: int) -> bytes:
        return hashlib.sha256(f"tocsin learner {purpose} {round} {self._seed}".encode()).digest()

    def _number(self, purpose: str, round: int) -> int:
        return int.from_bytes(self._key(purpose, round)[:16])


def _rms(change: NDArray[np.floating]) -> float:
    return math.sqrt(np.square(change, dtype=np.float64).mean())
