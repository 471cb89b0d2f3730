"""What the networks that need no labels share: a flow is an attack if it is far from what they expect."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec

_FLOOR = 1e-3
"""A squared error this small is as good as none."""
_GAIN = 4.0
"""A round moves no weight far, so those that stand for logarithms are magnified."""
_FIT = 0.3
"""Nats for each factor of e in a benign flow's error. An untrained model's loss stays under the bound."""
_MISS_COST = 0.25
"""Many decoys are all but benign, and full blame for those would be paid for in false alarms."""


class AnomalyModel(nn.Module):
    """The error at which a flow becomes an attack is a weight too, so the federation agrees on it."""

    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        if len(spec.classes) != 2:
            raise DetectorError(f"The architecture {spec.architecture!r} cannot tell attacks apart.")
        self.limit = nn.Parameter(torch.zeros(1))
        self.emphasis = nn.Parameter(torch.zeros(layout.width))

    def expected(self, inputs: Tensor) -> Tensor:
        """The judged flow's features as the network expects them."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        odds = self._odds(self._surprise(inputs))
        return torch.stack([torch.zeros_like(odds), odds], dim=1)

    def flow_losses(self, inputs: Tensor, benign: Tensor) -> Tensor:
        """The cross-entropy, plus the error for a benign flow: expecting it better is a gain long before
        it changes any verdict."""
        surprise = self._surprise(inputs)
        odds = self._odds(surprise)
        fit = _FIT * (surprise - math.log(_FLOOR))
        return torch.where(benign, fit + softplus(odds), _MISS_COST * softplus(-odds))

    def _surprise(self, inputs: Tensor) -> Tensor:
        """The logarithm of the mean squared error, in which features that are usually right count more."""
        errors = (self.expected(inputs) - inputs[:, -1]).square() + _FLOOR
        emphasis = (_GAIN * (self.emphasis - self.emphasis.mean())).clamp(-8, 8).exp()
        return (errors * emphasis).mean(dim=1).log()

    def _odds(self, surprise: Tensor) -> Tensor:
        # Flattened far from the limit, or an untrained model's loss would stay at its bound and show no gain.
        excess = surprise - _GAIN * self.limit
        return 1.5 * excess.sign() * (4 * excess.abs()).log1p()
