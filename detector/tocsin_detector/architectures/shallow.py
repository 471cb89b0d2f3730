"""One hidden layer that saturates, so that no extreme value of an unseen attack decides its class alone."""

from torch import Tensor, nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Shallow(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(spec.window * layout.width, spec.embedding),
            nn.Tanh(),
            nn.Linear(spec.embedding, len(spec.classes)),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.layers(inputs)
        return logits
