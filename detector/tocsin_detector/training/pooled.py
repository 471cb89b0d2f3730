"""A model with memory, trained to the end in one place: on many sites' samples, or on synthetic ones alone."""

from collections.abc import Sequence
from functools import cache

from tocsin_detector.model.file import Model
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_detector.model.weights import Floats
from tocsin_detector.recipes import POOLED
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.local import train
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.site_samples import synthetic_samples

_SYNTHETIC_SITES = 8


def train_pooled(spec: ModelSpec, captures: Sequence[Samples], seed: int) -> Floats:
    return train(spec, initial_weights(spec, seed), Samples.of_captures(captures), POOLED, seed)


@cache
def primer(spec: ModelSpec, seed: int) -> Model:
    """Trained on drills over synthetic traffic. It has seen no real network, so a test may start from it."""
    sites = [synthetic_samples(spec, (seed << 8) + number) for number in range(_SYNTHETIC_SITES)]
    return Model(spec, train_pooled(spec, sites, seed))
