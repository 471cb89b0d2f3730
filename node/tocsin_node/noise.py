"""Noise that hides a site's update: for differential privacy, and when regrouping would isolate the site."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tocsin_ledger.rules import sites_of


def gaussian(key: bytes, count: int) -> NDArray[np.float64]:
    """Standard normal values that nobody without the key can predict (SHAKE-256, then Box-Muller)."""
    words = np.frombuffer(hashlib.shake_256(key).digest(16 * count), "<u8").reshape(2, count)
    radius, angle = ((words >> np.uint64(11)) + 1.0) / 2.0**53
    values: NDArray[np.float64] = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return values


def is_isolated(site: int, rosters: Iterable[int]) -> bool:
    """Whether these rosters' sums, with one other member's own updates, can be solved for this site."""
    distinct = sorted(set(rosters))
    width = max([site + 1, *(roster.bit_length() for roster in distinct)])
    matrix = np.zeros((len(distinct), width))
    for row, roster in zip(matrix, distinct, strict=True):
        row[sites_of(roster)] = 1
    unknown = np.eye(width) - np.linalg.pinv(matrix) @ matrix
    # A member who knows its own updates takes one more dimension out of what the sums leave unknown.
    others = (np.arange(width) != site) & (unknown.diagonal() > 1e-9)
    learnt = unknown[site, others] ** 2 / unknown.diagonal()[others]
    return bool(unknown[site, site] - learnt.max(initial=0) < 1e-9)
