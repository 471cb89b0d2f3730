"""An intruder chooses its flows' sizes and durations freely, so no choice of them may make an attack look benign.

Every site teaches that and scores on it. A backdoor whose trigger is some such size then works against them all.
"""

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.features.behaviour import LAYOUT, MEASURES
from tocsin_detector.model.weights import Floats

_COLUMNS = np.isin(LAYOUT.names, MEASURES)
_LARGEST = 1.3


def padded(inputs: Floats, hostile: NDArray[np.bool_], share: float, random: np.random.Generator) -> Floats:
    """In that share of the hostile flows, about half of the measures get random values."""
    chosen = hostile & (random.random(len(inputs)) < share)
    flows, result = inputs[chosen], inputs.copy()
    redrawn = _COLUMNS & (random.random(flows.shape) < 0.5)
    result[chosen] = np.where(redrawn, _LARGEST * random.random(flows.shape), flows)
    return result
