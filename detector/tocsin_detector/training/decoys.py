"""Stand-ins for attacks, for the models that learn from benign traffic alone.

On benign flows only, a model that calls everything benign would score best. So these models are trained
and validated on decoys too: a site's own flows, each with part of it replaced at random.
"""

from dataclasses import replace

import numpy as np

from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training.samples import Samples

DECOY = "decoy"
_SHARES = (0.05, 0.5)
"""How much of a flow is replaced: from so little that there is always something left to learn."""
_RANDOM = 0.1
"""The share of the replaced features that get a random value, not another flow's."""


def decoys_of(inputs: Floats, random: np.random.Generator) -> Floats:
    """The same windows with some of the judged flow's features taken from other flows, and some random."""
    decoys, flows = inputs.copy(), inputs[:, -1]
    share = random.uniform(*_SHARES, (len(flows), 1))
    draw = random.random(flows.shape, np.float32) / share
    others = random.permuted(flows, axis=0)
    others = np.where(draw < _RANDOM, random.random(flows.shape, np.float32), others)
    decoys[:, -1] = np.where(draw < 1, others, flows)
    return decoys


def for_validation(spec: ModelSpec, samples: Samples, seed: int = 0) -> Samples:
    """What a site judges a model on: these samples, or for a label-free one the benign and their decoys."""
    if not spec.label_free:
        return samples
    benign = samples[samples.targets == 0]
    inputs = decoys_of(benign.inputs, np.random.default_rng(seed))
    decoys = replace(
        benign, inputs=inputs, targets=np.ones_like(benign.targets), families=np.full(len(benign), DECOY)
    )
    return Samples.concatenate([benign, decoys])
