"""A site's own further training of the shared model. Nothing of it goes back to the federation."""

from typing import NamedTuple

from tocsin_detector.errors import DetectorError
from tocsin_detector.model.weights import Floats
from tocsin_detector.recipes import default_training
from tocsin_detector.spec import ModelSpec, TrainingSettings
from tocsin_detector.training.local import train
from tocsin_detector.training.losses import losses
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.shares import judging_sample

_VALIDATION_FLOWS = 4096
"""Of each of benign and attack."""
_GENTLY = TrainingSettings(learning_rate=0.005, anchor=1.0)
"""Short steps and a firm anchor, so that the model keeps what other sites taught it."""


class Tuned(NamedTuple):
    weights: Floats
    passes: int
    """The passes that went into these weights: 0 if none improved on the shared model."""
    loss_before: float
    loss_after: float


def tune(
    spec: ModelSpec, shared: Floats, training: Samples, validation: Samples, passes: int, seed: int
) -> Tuned:
    """The weights with the least validation loss, among the shared ones and those after each pass."""
    validation = judging_sample(spec, validation, _VALIDATION_FLOWS, seed)
    if not (validation.targets.any() and not validation.targets.all()):
        raise DetectorError(
            "The newest fifth of the flows must hold both benign flows and attacks, or tuning could lose "
            "either unnoticed. With benign flows alone, use `tocsin calibrate`."
        )

    def loss_of(weights: Floats) -> float:
        return sum(loss or 0 for loss in losses(spec, weights, validation))

    before = loss_of(shared)
    best, weights = Tuned(shared, 0, before, before), shared
    for number in range(1, passes + 1):
        weights = train(
            spec,
            weights,
            training,
            default_training(spec) if spec.memory else _GENTLY,
            seed * passes + number,
        )
        if (loss := loss_of(weights)) < best.loss_after:
            best = Tuned(weights, number, before, loss)
    return best
