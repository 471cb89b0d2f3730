"""Opens a follower's state of version 1: one Parquet file with everything, and a receipt beside it."""

import json
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

from tocsin_detector.alerts.alert import Alert
from tocsin_detector.alerts.grouping import Span
from tocsin_detector.alerts.open_alerts import GroupChanges, GroupStanding, OpenAlert
from tocsin_detector.alerts.totals import Totals
from tocsin_detector.live.follower import Position
from tocsin_detector.stored import read_stored


class _SpanV1(BaseModel):
    number: int
    key: tuple[str, str, str]
    last: float
    against: tuple[str, str, str] | None

    def upgraded(self) -> Span:
        return Span(self.number, "\t".join(self.key), self.last, self.against and "\t".join(self.against))


class _GroupV1(BaseModel):
    model_config = ConfigDict(val_json_bytes="base64")

    alert: Alert
    sources: list[str]
    targets: list[str]
    ports: bytes
    reported: int
    reported_at: float
    touched: float

    def upgraded(self, span: Span) -> OpenAlert:
        alert = self.alert
        totals = Totals(
            votes={alert.category: alert.count},
            flows=[json.dumps(flow) for flow in alert.flows],
            ports=self.ports,
            count=alert.count,
            volume=alert.bytes,
            handshakes=alert.handshakes,
            start=alert.start,
            end=alert.end,
            sources=self.sources[: alert.sources],
            targets=self.targets[: alert.targets],
            evidence=alert.evidence,
        )
        return OpenAlert(GroupStanding(span, self.touched, self.reported, self.reported_at), alert, totals)


class _GroupsV1(BaseModel):
    opened: int
    groups: list[tuple[_SpanV1, _GroupV1]]

    def upgraded(self) -> GroupChanges:
        return GroupChanges(self.opened, [group.upgraded(span.upgraded()) for span, group in self.groups])


class StateV1(BaseModel):
    kind: Literal["follow"]
    version: Literal[1]
    id: str
    progress: Position
    groups: _GroupsV1
    home: list[str]
    lines: list[str]
    mark: int


def receipt_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.sent")


def read_v1(path: Path) -> tuple[StateV1, pl.DataFrame | None]:
    """With only the lines that are not known to be sent, and the hosts' history."""
    state, history = read_stored(path, StateV1, "a follower's state")
    if receipt_of(path).exists() and receipt_of(path).read_bytes() == state.id.encode():
        state.lines = []
    return state, history if "host" in history.columns else None
