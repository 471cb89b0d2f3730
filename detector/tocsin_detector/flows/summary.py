"""Running totals over batches of flows."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from tocsin_detector.flows.batch import Flows, Tally
from tocsin_detector.flows.schema import BENIGN, FLOW

MAX_FAMILIES = 1000
"""A column of ids, mistaken for labels, would otherwise fill the memory."""


@dataclass
class Summary:
    flows: int = 0
    benign: int = 0
    packets: int | None = None
    families: Counter[str] = field(default_factory=Counter)
    tally: Tally = field(default_factory=Tally)
    formats: set[str] = field(default_factory=set)
    schemas: set[str] = field(default_factory=set)
    span: tuple[float, float] | None = None

    @property
    def format(self) -> str:
        return "+".join(sorted(self.formats))

    @property
    def schema(self) -> str:
        return "+".join(sorted(self.schemas))

    def add(self, batch: Flows) -> None:
        self.flows += batch.flows
        self.benign += batch.benign
        self.formats.update(batch.format.split("+"))
        self.schemas.add(batch.schema)
        self.tally.add(batch.tally)
        if batch.packets is not None:
            self.packets = (self.packets or 0) + batch.packets
        attacks = batch.table.filter(pl.col("label") != BENIGN)["label"]
        for name, count in attacks.value_counts().sort("label").iter_rows():
            has_room = name in self.families or len(self.families) < MAX_FAMILIES
            self.families[name if has_room else "(others)"] += count
        if batch.definition == FLOW and batch.table["time"].count():
            ends = [*batch.table.select(first=pl.min("time"), last=pl.max("time")).row(0), *(self.span or ())]
            self.span = min(ends), max(ends)

    def to_json(self) -> dict[str, object]:
        attack = self.families.total()
        first, last = map(_iso, self.span) if self.span else (None, None)
        return {
            "format": self.format,
            "schema": self.schema,
            "flows": self.flows,
            "benign": self.benign,
            "attack": attack,
            "unlabelled": self.flows - self.benign - attack,
            "skipped": self.tally.problems.total(),
            "packets": self.packets,
            "rows": self.flows - self.tally.paired,
            "first": first,
            "last": last,
            "families": dict(self.families.most_common()),
            "labelled_by": dict(self.tally.labelled),
            "problems": dict(self.tally.problems),
            "not_flows": dict(self.tally.others),
        }


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
