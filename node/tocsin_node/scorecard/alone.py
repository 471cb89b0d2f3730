"""The model that the site would have with no federation. It never leaves the site, and never detects."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from tocsin_detector.model.file import Model, load_model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.starter import STARTER
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.site_samples import suspects
from tocsin_node.learning.validation import ModelChoice
from tocsin_system.files import write_durably

_MOST_ROUNDS_AT_ONCE = 16


class LoneModel:
    """It gets a round's training for each of the federation's rounds, and is held to the same rule of adoption."""

    def __init__(self, spec: ModelSpec, settings: TrainingSettings, path: Path) -> None:
        self._spec, self._settings, self._path = spec, settings, path
        starter = load_model(STARTER)
        self._latest = self.best = starter.weights if starter.spec == spec else initial_weights(spec, 0)
        self.rounds = self._round = 0
        try:
            saved = safetensors.numpy.load(path.read_bytes())
            if saved["best"].shape == self.best.shape:
                self._latest, self.best, (self.rounds, self._round) = (
                    saved["latest"],
                    saved["best"],
                    saved["rounds"].tolist(),
                )
        except (FileNotFoundError, SafetensorError, KeyError):
            pass

    def catch_up(self, number: int, training: Samples, validation: Samples) -> None:
        due = min(number - self._round, _MOST_ROUNDS_AT_ONCE)
        if due <= 0 or not len(training) or not len(validation):
            return
        samples = training[~suspects(Model(self._spec, self._latest), training)]
        for seed in range(self.rounds, self.rounds + due):
            self._latest = train(self._spec, self._latest, samples, self._settings, seed)
        self.best = ModelChoice(self._spec, validation).better(self.best, self._latest)
        self.rounds, self._round = self.rounds + due, number
        arrays = {"latest": self._latest, "best": self.best, "rounds": np.array([self.rounds, number])}
        write_durably(self._path, safetensors.numpy.save(arrays), 0o600)
