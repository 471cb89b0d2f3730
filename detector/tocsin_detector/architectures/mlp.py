"""A plain network with two hidden layers, over the whole window at once."""

from torch import nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Mlp(nn.Sequential):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__(
            nn.Flatten(),
            nn.Linear(spec.window * layout.width, spec.embedding),
            nn.ReLU(),
            nn.Linear(spec.embedding, 2 * spec.hidden),
            nn.ReLU(),
            nn.Linear(2 * spec.hidden, len(spec.classes)),
        )
