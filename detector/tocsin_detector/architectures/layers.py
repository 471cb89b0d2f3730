"""Layers that several architectures share."""

import torch
from torch import Tensor, nn

from tocsin_detector.features.layout import Layout
from tocsin_detector.spec import ModelSpec

_FREQUENCIES = (4.0, 12.0, 36.0)


class Steps(nn.ModuleList):
    """Embeds a host's flows, or the feature groups of a table's row, as (steps, batch, spec.embedding)."""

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


class FourierFeatures(nn.Module):
    """The sine and cosine of each of the judged flow's measures, at fixed frequencies.

    Squashing leaves telling values close together: 254 and 62 hops to live become 1.88 and 1.64. Parting
    them with weights alone takes large ones, and a federation moves its weights slowly.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._measures = torch.tensor(
            [i for i, name in enumerate(layout.names) if "=" not in name], dtype=torch.int64
        )
        self._frequencies = torch.tensor(_FREQUENCIES)
        self.width = 2 * len(self._frequencies) * len(self._measures)

    def forward(self, inputs: Tensor) -> Tensor:
        measures = inputs[:, -1].index_select(1, self._measures)[:, :, None]
        phases = measures * self._frequencies
        # Most measures are often zero. Their cosines would tell nothing, but carry the noise in their weights.
        return torch.cat([phases.sin().flatten(1), (phases.cos() * (measures != 0)).flatten(1)], dim=1)
