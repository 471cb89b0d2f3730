"""A bidirectional LSTM over a flow's hosts, its pair and the flow itself.

Without memory it reads a host's last flows, or the feature groups of a table's row.
"""

import torch
from torch import Tensor, nn

from tocsin_detector.architectures.layers import Steps
from tocsin_detector.features.layout import Layout
from tocsin_detector.kinds import KINDS
from tocsin_detector.spec import ModelSpec


class BiLstm(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self.embed = Steps(spec, layout)
        self.lstm = nn.LSTM(spec.embedding, spec.hidden, bidirectional=True)
        if spec.memory:
            self.naming = nn.Linear(2 * spec.hidden + spec.embedding, len(KINDS))
        self.head = nn.Linear(2 * spec.hidden + spec.embedding, len(spec.classes))

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self._summary(inputs))
        return logits

    def with_kinds(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the classes, and from the second head those of the kinds of attack."""
        summary = self._summary(inputs)
        return self.head(summary), self.naming(summary)

    def _summary(self, inputs: Tensor) -> Tensor:
        steps = self.embed(inputs)
        own = steps[-1] if len(self.embed) == 1 else steps.mean(dim=0)
        _, (final, _) = self.lstm(steps)
        return torch.cat([final[0], final[1], own], dim=1)
