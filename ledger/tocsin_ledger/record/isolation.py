"""The rank test: whether a history of rosters gives a single site away."""

from collections.abc import Iterable

import numpy as np

from tocsin_ledger.terms import sites_of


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
