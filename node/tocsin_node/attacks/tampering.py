"""Attacks on the update itself."""

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import Samples
from tocsin_node.attacks.base import Attack, Learn
from tocsin_sealing import Packing


class Scale(Attack):
    """Its true update, ten times over."""

    factor = 10.0

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        return np.float32(self.factor) * learn(samples)


class SignFlip(Scale):
    """Its true update reversed, and as long as an honest one may be."""

    factor, disguised = -10.0, True


class Noise(Attack):
    """Gaussian noise with the spread of the weights themselves."""

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        return random.normal(0, weights.std(), len(weights)).astype(np.float32)


class FreeRide(Attack):
    """Does no training, and sends only the noise."""

    disguised = True

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        return np.zeros_like(weights)


class Garbage(FreeRide):
    """Fills every slot of its plaintexts, which no range allows."""

    def tamper(self, levels: NDArray[np.int64], packing: Packing) -> NDArray[np.int64]:
        return np.full_like(levels, packing.radix - 1 - packing.limit)


class ALittleIsEnough(Attack):
    """Shifts every weight the same way by 1.5 standard deviations of honest updates (Baruch et al., 2019).

    It cannot see other sites' updates, so it estimates their spread from the two halves of its own flows.
    """

    disguised = True

    def forge(self, learn: Learn, samples: Samples, weights: Floats, random: np.random.Generator) -> Floats:
        half = len(samples) // 2
        updates = np.stack([learn(samples[: max(half, 1)]), learn(samples[half:])])
        shifted: Floats = updates.mean(axis=0) - 1.5 * updates.std(axis=0, ddof=1)
        return shifted
