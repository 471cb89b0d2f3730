"""What a recurrent network reads in turn: a host's flows, or the feature groups of a table's row."""

import torch
from torch import Tensor, nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec


class Steps(nn.ModuleList):
    """Embeds a window as (steps, batch, spec.embedding)."""

    def __init__(self, spec: ModelSpec, layout: Layout) -> None:
        widths = list(layout.group_widths) if spec.window == 1 else [layout.width]
        super().__init__(nn.Linear(width, spec.embedding) for width in widths)
        self.widths = widths

    def forward(self, inputs: Tensor) -> Tensor:
        if len(self.widths) == 1:
            flows: Tensor = self[0](inputs)
            return flows.transpose(0, 1).relu()
        groups = inputs[:, 0].split(self.widths, dim=1)  # type: ignore[no-untyped-call]
        return torch.stack([embed(group) for embed, group in zip(self, groups, strict=True)]).relu()
