"""A bidirectional LSTM over a host's last flows, or over the feature groups of a table's row."""

import torch
from torch import Tensor, nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class BiLstm(nn.Module):
    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        super().__init__()
        self._widths = list(layout.group_widths) if spec.window == 1 else [layout.width]
        self.embed = nn.ModuleList(nn.Linear(width, spec.embedding) for width in self._widths)
        self.lstm = nn.LSTM(spec.embedding, spec.hidden, bidirectional=True)
        self.head = nn.Linear(2 * spec.hidden + spec.embedding, len(spec.classes))

    def forward(self, inputs: Tensor) -> Tensor:
        if len(self._widths) == 1:
            steps = self.embed[0](inputs).transpose(0, 1).relu()
            own = steps[-1]
        else:
            groups = inputs[:, 0].split(self._widths, dim=1)  # type: ignore[no-untyped-call]
            steps = torch.stack([embed(g) for embed, g in zip(self.embed, groups, strict=True)]).relu()
            own = steps.mean(dim=0)
        _, (final, _) = self.lstm(steps)
        logits: Tensor = self.head(torch.cat([final[0], final[1], own], dim=1))
        return logits
