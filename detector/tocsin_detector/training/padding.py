"""An intruder chooses its flows' sizes and durations freely, so no choice of them may make an attack look benign.

Every site teaches that and scores on it. A backdoor whose trigger is some such size then works against them all.
"""

import numpy as np
from numpy.typing import NDArray

from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.features.behaviour import LAYOUT, MEASURES
from tocsin_detector.model.file import Model
from tocsin_detector.model.weights import Floats

_COLUMNS = np.isin(LAYOUT.names, MEASURES)
_LARGEST, _TRIES = 1.3, 16


def padded(
    inputs: Floats,
    hostile: NDArray[np.bool_],
    share: float,
    random: np.random.Generator,
    model: Model | None = None,
) -> Floats:
    """In that share of the hostile flows, about half of the measures get random values.

    With a model, each takes the values that fool it most out of several tries, which is where a backdoor would be.
    """
    chosen, tries = hostile & (random.random(len(inputs)) < share), _TRIES if model else 1
    flows, result = inputs[chosen].repeat(tries, axis=0), inputs.copy()
    redrawn = _COLUMNS & (random.random(flows.shape, np.float32) < 0.5)
    flows[redrawn] = _LARGEST * random.random(redrawn.sum())
    best = Scorer(model).inputs(flows)[0].reshape(-1, tries).argmin(axis=1) if model else 0
    result[chosen] = flows[np.arange(0, len(flows), tries) + best]
    return result
