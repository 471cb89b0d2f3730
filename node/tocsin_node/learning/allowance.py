"""Keeps the total of a site's true updates below what its noise hides."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from tocsin_detector.model.weights import Floats
from tocsin_ledger.record.charter import Charter
from tocsin_node.learning.noise import LASTING_ROUNDS, length_of, shortened
from tocsin_system.files import write_durably

MEMORY_ROUNDS = 8 * LASTING_ROUNDS
SHOWN = 0.18  # the total's greatest length, as a share of the length of the noise over as many rounds


class Allowance:
    """Over many rounds noise averages out, and what a site asks for again and again does not.

    So a site stops repeating itself once it has said enough. Whatever points in a new direction still passes.
    """

    def __init__(self, charter: Charter, path: Path | None = None) -> None:
        """`path` keeps the total over a restart."""
        self._charter, self._path = charter, path
        self._most = SHOWN * charter.noise * charter.reach * math.sqrt(MEMORY_ROUNDS * LASTING_ROUNDS / 2)
        self._total = np.zeros(charter.weight_count)
        with suppress(FileNotFoundError):
            if path and len(data := path.read_bytes()) == self._total.nbytes:
                self._total = np.nan_to_num(np.frombuffer(data))

    def spend(self, proposal: Floats) -> Floats:
        """The site's true update."""
        change = shortened(self._charter, proposal)
        if self._charter.privacy or not self._most:
            return change.astype(np.float32)
        earlier = self._total * (1 - 1 / MEMORY_ROUNDS)
        total = (earlier + change) * (self._most / max(length_of(earlier + change), self._most))
        if self._path:
            write_durably(self._path, total.tobytes(), 0o600)
        self._total = total
        return np.asarray(total - earlier, np.float32)
