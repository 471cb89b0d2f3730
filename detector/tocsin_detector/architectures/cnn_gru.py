"""A convolutional and a recurrent branch side by side, joined by a small dense network, after DeepFed."""

import math

import torch
from torch import Tensor, nn

from tocsin_detector.architectures.layers import Steps
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec

_CHANNELS = (4, 8, 8)


class CnnGru(nn.Module):
    """DeepFed's batch normalisation is left out: its running statistics would be a site's own."""

    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.convolve = nn.Sequential()
        for before, after in zip((spec.window, *_CHANNELS), _CHANNELS, strict=False):
            self.convolve.extend(nn.Sequential(nn.Conv1d(before, after, 3, stride=2, padding=1), nn.ReLU()))
        self.embed = Steps(spec, layout)
        self.gru = nn.GRU(spec.embedding, spec.hidden, num_layers=2)
        convolved = _CHANNELS[-1] * math.ceil(layout.width / 2 ** len(_CHANNELS))
        self.head = nn.Sequential(
            nn.Linear(convolved + 2 * spec.hidden, spec.embedding),
            nn.ReLU(),
            nn.Linear(spec.embedding, len(spec.classes)),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        _, final = self.gru(self.embed(inputs))
        logits: Tensor = self.head(torch.cat([self.convolve(inputs).flatten(1), final[0], final[1]], dim=1))
        return logits
