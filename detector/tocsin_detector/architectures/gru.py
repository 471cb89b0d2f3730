"""Predicts a host's next flow from its last ones, after DÏoT.

A table's rows have no order, so there it predicts each group of a row's features from the groups before.
"""

import torch
from torch import Tensor, nn

from tocsin_detector.architectures.anomaly import AnomalyModel
from tocsin_detector.architectures.layers import Steps
from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Gru(AnomalyModel):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__(spec, layout)
        self.embed = Steps(spec, layout)
        self.gru = nn.GRU(spec.embedding, spec.hidden)
        self.heads = nn.ModuleList(nn.Linear(spec.hidden, width) for width in self.embed.widths)

    def expected(self, inputs: Tensor) -> Tensor:
        steps = self.embed(inputs)
        # Shifted by one, so that no state has seen the step that it predicts.
        states, _ = self.gru(torch.cat([torch.zeros_like(steps[:1]), steps[:-1]]))
        return torch.cat([head(states[i]) for i, head in enumerate(self.heads, -len(self.heads))], dim=1)
