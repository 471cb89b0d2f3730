"""Noise that hides a site's update: from curious members, and for differential privacy."""

import hashlib

import numpy as np
from numpy.typing import NDArray


def gaussian(key: bytes, count: int) -> NDArray[np.float64]:
    """Standard normal values that nobody without the key can predict (SHAKE-256, then Box-Muller)."""
    words = np.frombuffer(hashlib.shake_256(key).digest(16 * count), "<u8").reshape(2, count)
    radius, angle = ((words >> np.uint64(11)) + 1.0) / 2.0**53
    values: NDArray[np.float64] = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return values
