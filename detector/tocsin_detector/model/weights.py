"""A model's weights: one flat float32 vector on a grid, so that the ledger can do exact arithmetic."""

import hashlib

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

GRID = 2**16
"""Every weight is a whole number of 1/GRID, below 128 in size: 24 bits, which float32 holds exactly."""
_LARGEST = 128 * GRID - 1


def on_grid(weights: NDArray[np.floating]) -> Floats:
    # Going through integers also turns -0.0, which would hash differently, into 0.0.
    units = np.clip(np.rint(weights * GRID), -_LARGEST, _LARGEST).astype(np.int32)
    return (units / GRID).astype(np.float32)


def model_hash(weights: Floats) -> str:
    return hashlib.sha256(weights.astype("<f4").tobytes()).hexdigest()
