"""A model, an attack and a defence of one's own. From this folder:

PYTHONPATH=. tocsin simulate --model plugins:Linear --attack plugins:QuietFlip --defence plugins:ClippedMean
"""

import numpy as np
from torch import nn

from tocsin_cli.bench.defences import Defence
from tocsin_node.attacks.poisoning import LabelFlip


class Linear(nn.Sequential):
    """Logistic regression on the whole window."""

    def __init__(self, spec, layout):
        super().__init__(nn.Flatten(), nn.Linear(spec.window * layout.width, len(spec.classes)))


class QuietFlip(LabelFlip):
    """Flips labels, but keeps its update as short as an honest one under the default charter."""

    def forge(self, learn, samples, weights, random):
        change = learn(samples)
        return change * 0.02 / max(0.02, np.sqrt(np.mean(change**2)))


class ClippedMean(Defence):
    """The mean of the updates, each cut to the median length."""

    def aggregate(self, updates, weights, round):
        lengths = np.linalg.norm(updates, axis=1, keepdims=True) + 1e-12
        return (updates * np.minimum(1, np.median(lengths) / lengths)).mean(axis=0)
