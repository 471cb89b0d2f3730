"""Trains a starter model on an index of captures."""

from collections.abc import Sequence

from tocsin_detector.evaluation.networks import Capture
from tocsin_detector.features import default_spec
from tocsin_detector.model.file import Model
from tocsin_detector.training.pooled import primer, train_pooled
from tocsin_detector.training.samples import Samples
from tocsin_detector.training.site_samples import site_samples


def build_starter(captures: Sequence[Capture], seed: int = 0) -> Model:
    spec = default_spec()
    reference = primer(spec, seed)
    samples = [
        Samples.concatenate(
            site_samples(spec, [capture.read()], reference=reference, seed=(seed << 16) + number)
        )
        for number, capture in enumerate(captures)
    ]
    return Model(spec, train_pooled(spec, samples, seed))
