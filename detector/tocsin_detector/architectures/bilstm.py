"""A bidirectional LSTM over a host's last flows, or over the feature groups of a table's row."""

import torch
from torch import Tensor, nn

from tocsin_detector.architectures.layers import Steps
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class BiLstm(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.embed = Steps(spec, layout)
        self.lstm = nn.LSTM(spec.embedding, spec.hidden, bidirectional=True)
        self.head = nn.Linear(2 * spec.hidden + spec.embedding, len(spec.classes))

    def forward(self, inputs: Tensor) -> Tensor:
        steps = self.embed(inputs)
        own = steps[-1] if len(self.embed) == 1 else steps.mean(dim=0)
        _, (final, _) = self.lstm(steps)
        logits: Tensor = self.head(torch.cat([final[0], final[1], own], dim=1))
        return logits
