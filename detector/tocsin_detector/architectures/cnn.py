"""Two convolution and pooling layers over the features padded to a square, with a channel for each flow."""

import math

from torch import Tensor, nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec

_FIRST_CHANNELS = 8


class Cnn(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self._side = max(math.ceil(math.sqrt(layout.width)), 3)
        self._window = spec.window
        self._padding = self._side**2 - layout.width
        pooled = math.ceil((self._side - 2) / 4)
        self.layers = nn.Sequential(
            nn.Conv2d(spec.window, _FIRST_CHANNELS, 3),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
            nn.Conv2d(_FIRST_CHANNELS, 2 * _FIRST_CHANNELS, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(2 * _FIRST_CHANNELS * pooled**2, spec.embedding),
            nn.ReLU(),
            nn.Linear(spec.embedding, len(spec.classes)),
        )
        for layer in list(self.layers)[:-1]:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                # torch's default shrinks the signal at each layer, and the first rounds would show no gain.
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")

    def forward(self, inputs: Tensor) -> Tensor:
        # Pooling is several times faster with the channels last in memory.
        cells = nn.functional.pad(inputs, (0, self._padding)).transpose(1, 2).contiguous()
        grid = cells.view(-1, self._side, self._side, self._window).permute(0, 3, 1, 2)
        logits: Tensor = self.layers(grid)
        return logits
