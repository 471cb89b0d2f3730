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
from tocsin_detector.flows import InputSettings
from tocsin_detector.model.file import load_model
from tocsin_detector.spec import ModelSpec
from tocsin_detector.starter import STARTER
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.site_samples import read_site
from tocsin_ledger.record.charter import Charter
from tocsin_node.learning.learner import Learner

log = logging.getLogger(__name__)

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
        self._learner: tuple[object, Learner] | None = None
        self._reader: threading.Thread | None = None
        self._next_read = 0.0
        self._samples = self._read()

    def learner(self) -> Learner:
        samples = self._samples
        if self._learner is None or self._learner[0] is not samples:
            if not all(map(len, samples)):
                raise DetectorError(
                    "The logs hold too few labelled flows to train on; `tocsin flows` counts them."
                )
            self._learner = samples, Learner(self._charter, *samples, self._seed)
        return self._learner[1]

    def validation(self) -> Samples:
        return self._samples[1]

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

    def _read(self) -> tuple[Samples, Samples]:
        began = time.monotonic()
        samples = read_site(
            self._spec,
            self._paths,
            self._inputs,
            per_class=self._flows_per_class,
            days=self._days,
            home=self._home,
            reference=load_model(STARTER),
            seed=secrets.randbits(64),
            notify=log.warning,
        )
        now = time.monotonic()
        self._next_read = now + max(SECONDS_BETWEEN_READS, RESTS_PER_READ * (now - began))
        log.info("Read the logs: %d samples to train on, %d to validate on.", *map(len, samples))
        return samples
