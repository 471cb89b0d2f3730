"""Rebuilds the judged flow from a code too small to hold anything but the usual kinds."""

from torch import Tensor, nn

from tocsin_detector.architectures.anomaly import AnomalyModel
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Autoencoder(AnomalyModel):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__(spec, layout)
        self.layers = nn.Sequential(
            nn.Linear(layout.width, spec.embedding),
            nn.LayerNorm(spec.embedding),
            nn.Tanh(),
            nn.Linear(spec.embedding, spec.hidden),
            nn.Tanh(),
            nn.Linear(spec.hidden, layout.width),
        )

    def expected(self, inputs: Tensor) -> Tensor:
        rebuilt: Tensor = self.layers(inputs[:, -1])
        return rebuilt
