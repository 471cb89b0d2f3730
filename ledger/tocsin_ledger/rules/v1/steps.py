"""The next model, as an exact integer function of the last one and the accepted sums."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

WEIGHT_SCALE = 1 << 16
STEP_QUARTERS = (1, 3, 5, 8)  # each candidate's step along the mean update
_MAX_UNITS = 128 * WEIGHT_SCALE - 1  # float32 holds every multiple of 2**-16 up to here


def candidates(
    quantum: int,
    parent_weights: NDArray[np.float32],
    cohorts: Sequence[int],
    sums: Mapping[int, NDArray[np.int64] | None],
    weights: Sequence[int],
) -> list[NDArray[np.float32]]:
    """The models to vote on. A sum that is out of range (None) adds nothing, whatever its verdict."""
    total = np.zeros(len(parent_weights), np.int64)
    sites = 0
    for index, weight in enumerate(weights):
        if weight and (cohort_sum := sums.get(index)) is not None:
            total += weight * cohort_sum.astype(np.int64)
            sites += weight * cohorts[index].bit_count()
    return [
        moved(parent_weights, total * (quantum * quarters), 4 * max(sites, 1)) for quarters in STEP_QUARTERS
    ]


def moved(weights: NDArray[np.float32], units: NDArray[np.int64], divisor: int) -> NDArray[np.float32]:
    """The weights plus units / divisor, in units of 2**-16, rounded half up."""
    start = (weights.astype(np.float64) * WEIGHT_SCALE).astype(np.int64)
    end = np.clip(start + (2 * units + divisor) // (2 * divisor), -_MAX_UNITS, _MAX_UNITS)
    return np.asarray(end / WEIGHT_SCALE, np.float32)
