"""A plain network with two hidden layers, over the whole window at once."""

import torch
from torch import Tensor, nn

from tocsin_detector.architectures.layers import FourierFeatures
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Mlp(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.waves = FourierFeatures(layout)
        self.layers = nn.Sequential(
            nn.Linear(spec.window * layout.width + self.waves.width, spec.embedding),
            nn.ReLU(),
            nn.Linear(spec.embedding, 2 * spec.hidden),
            nn.ReLU(),
            nn.Linear(2 * spec.hidden, len(spec.classes)),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.layers(torch.cat([inputs.flatten(1), self.waves(inputs)], dim=1))
        return logits
