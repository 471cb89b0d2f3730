"""A site's own flows: a rolling window of its logs, kept fresh without holding up a round."""

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import InputSettings, recent_flows
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples, labelled_samples
from tocsin_ledger.record.charter import Charter
from tocsin_node.learning.learner import Learner

log = logging.getLogger(__name__)

VALIDATION_SHARE = 5
"""The newest fifth is held back."""
SECONDS_BETWEEN_READS = 300
RESTS_PER_READ = 20
"""However large the logs, reading them takes no more than one part in this many of a core."""


class Traffic(Protocol):
    def learner(self) -> Learner: ...
    def validation(self) -> Samples: ...
    def read_traffic(self) -> None: ...


class LoggedTraffic:
    def __init__(
        self,
        charter: Charter,
        spec: ModelSpec,
        paths: Sequence[Path],
        inputs: InputSettings,
        *,
        home: HomeNetwork | None,
        flows_per_class: int,
        days: float | None,
    ) -> None:
        """Reads the logs at once, so that a wrong path or schema stops the node before it joins a round."""
        self._charter, self._spec, self._paths, self._inputs = charter, spec, list(paths), inputs
        self._home, self._flows_per_class, self._days = home, flows_per_class, days
        self._seed = secrets.randbits(256)
        self._learner: tuple[Samples, Learner] | None = None
        self._reader: threading.Thread | None = None
        self._next_read = 0.0
        self._samples = self._read()

    def learner(self) -> Learner:
        samples = self._samples
        if self._learner is None or self._learner[0] is not samples:
            cut = _cut(samples)
            if not cut:
                raise DetectorError(
                    "The logs hold too few labelled flows to train on; `tocsin flows` counts them."
                )
            self._learner = samples, Learner(self._charter, samples[:cut], samples[cut:], self._seed)
        return self._learner[1]

    def validation(self) -> Samples:
        samples = self._samples
        return samples[_cut(samples) :]

    def read_traffic(self) -> None:
        if time.monotonic() >= self._next_read and not (self._reader and self._reader.is_alive()):
            self._next_read = time.monotonic() + SECONDS_BETWEEN_READS
            self._reader = threading.Thread(target=self._refresh, daemon=True)
            self._reader.start()

    def _refresh(self) -> None:
        try:
            self._samples = self._read()
        except (DetectorError, OSError) as error:
            log.error("Cannot read the logs, so the last flows read stay in use. %s", error)

    def _read(self) -> Samples:
        began = time.monotonic()
        flows = recent_flows(
            self._paths,
            self._inputs,
            per_class=self._flows_per_class,
            days=self._days,
            presume_benign=self._spec.label_free,
            notify=log.warning,
        )
        samples = labelled_samples(self._spec, flows, self._home)
        now = time.monotonic()
        self._next_read = now + max(SECONDS_BETWEEN_READS, RESTS_PER_READ * (now - began))
        log.info("Read %d labelled flows.", len(samples))
        return samples


def _cut(samples: Samples) -> int:
    return len(samples) * (VALIDATION_SHARE - 1) // VALIDATION_SHARE
