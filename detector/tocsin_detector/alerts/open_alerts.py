"""The open groups of flagged flows, and when each becomes an alert."""

import time
import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from tocsin_detector.alerts.alert import (
    COUNTED_ADDRESSES,
    LISTED_FLOWS,
    UNFAMILIAR,
    Alert,
    AlertFlow,
    Reason,
)
from tocsin_detector.alerts.community import community_id
from tocsin_detector.alerts.explanation import explain
from tocsin_detector.alerts.grouping import Grouper, Span
from tocsin_detector.alerts.peer_names import PeerNames
from tocsin_detector.alerts.wording import Pattern, explain_unfamiliar, reasons_for
from tocsin_detector.features.flow import DIRECTIONS
from tocsin_detector.features.windows import Windows
from tocsin_detector.flows.schema import FLOW, UNANSWERED
from tocsin_detector.kinds import SUSPICIOUS
from tocsin_detector.model.file import Model

_NAMESPACE = uuid.UUID("6f1d0a52-7c0b-4f6e-9a57-0d3c8e5b21a4")
_LISTED = [name for name in AlertFlow.model_fields if name != "community_id"]
_EXPLAINING = ("group", "category", "direction", "transport", "state")
_MOST_EVIDENCE = 10
_GROUPS_AT_ONCE = 1000
_SUMMARY_SECONDS = 30
_REMINDER_SECONDS = 6 * 3600
"""So that a host that never falls quiet is heard of again."""
_SUSTAINED = 10
"""A group that reaches this many flows says so at once: it is no stray flow, and may need blocking."""
_ESTABLISHED = ["established", "closed", "reset"]


def _most(*values: Any) -> Any:
    return max((value for value in values if value is not None), default=None)


class _OpenAlert(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    alert: Alert
    sources: set[str] = Field(default_factory=set)
    targets: set[str] = Field(default_factory=set)
    ports: bytes = b""
    """The distinct ports as uint16: as a set, a full scan would take forty times the memory."""
    pattern: Pattern = Field(default_factory=Pattern)
    votes: Counter[str] = Field(default_factory=Counter)
    """How many flows were put in each category."""
    reported: int = 0
    """The count of flows that the last alert gave."""
    reported_at: float = 0
    touched: float = 0
    """When the last flow arrived, by the wall clock."""

    def add(self, part: dict[str, Any]) -> None:
        alert = self.alert
        for seen, column in ((self.sources, "src_addr"), (self.targets, "dst_addr")):
            if len(seen) < COUNTED_ADDRESSES:
                seen.update(part[column])
        ports = np.array(part["dst_port"], "<u2")
        if self.ports:
            ports = np.union1d(np.frombuffer(self.ports, "<u2"), ports).astype("<u2")
        self.ports, self.touched = ports.tobytes(), time.time()
        self.votes.update({each["category"]: each["count"] for each in part["votes"]})
        pattern = self.pattern
        pattern.seconds, pattern.sent = pattern.seconds + part["seconds"], pattern.sent + part["sent"]
        pattern.unanswered += part["unanswered"]
        pattern.latest, pattern.company = (
            _most(pattern.latest, part["latest"]),
            _most(pattern.company, part["company"]),
        )
        listed = part["flows"][: LISTED_FLOWS - len(alert.flows)]
        totals = {
            "sources": min(len(self.sources), COUNTED_ADDRESSES),
            "targets": min(len(self.targets), COUNTED_ADDRESSES),
            "ports": len(ports),
            "peak": _most(alert.peak, part["peak"]),
            "category": self._category(),
            "count": alert.count + part["count"],
            "handshakes": alert.handshakes + part["handshakes"],
            "bytes": min(alert.bytes + int(part["bytes"]), 2**63 - 1),
            "flows": alert.flows + listed,
            "evidence": list(dict.fromkeys(alert.evidence + part["evidence"]))[:_MOST_EVIDENCE],
        }
        if part["start"] is not None:
            totals["start"] = part["start"] if alert.start is None else min(alert.start, part["start"])
            totals["end"] = part["end"] if alert.end is None else max(alert.end, part["end"])
        self.alert = alert.model_copy(update=totals)

    def _category(self) -> str:
        """The commonest name, as long as a third of the flows bear it."""
        name, count = max(self.votes.items(), key=lambda vote: (vote[0] != SUSPICIOUS, vote[1], vote[0]))
        return SUSPICIOUS if SUSPICIOUS in self.votes and 3 * count < self.votes.total() else name

    def is_due(self, now: float) -> bool:
        """Each summary needs twice the flows of the last, so that even a flood sends only a few."""
        if self.reported < _SUSTAINED <= self.alert.count:
            return True
        wait = _SUMMARY_SECONDS if self.alert.count >= 2 * self.reported else _REMINDER_SECONDS
        return self.alert.count > self.reported and now - self.reported_at > wait

    def report(self) -> Alert:
        alert = self.alert.model_copy(update={"is_summary": bool(self.reported)})
        alert.reasons = alert.reasons or reasons_for(alert, self.pattern)
        self.reported, self.reported_at = self.alert.count, time.time()
        return alert


class SavedAlerts(BaseModel):
    opened: int = 0
    groups: list[tuple[Span, _OpenAlert]] = []


class OpenAlerts:
    def __init__(self, names: PeerNames, saved: SavedAlerts | None = None) -> None:
        self._names = names
        saved = saved or SavedAlerts()
        self._grouper = Grouper({span.key: span for span, _ in saved.groups}, saved.opened)
        self._groups = {span.number: group for span, group in saved.groups}

    def save(self) -> SavedAlerts:
        groups = [(span, self._groups[span.number]) for span in self._grouper.open.values()]
        return SavedAlerts(opened=self._grouper.opened, groups=groups)

    def add(self, flagged: pl.DataFrame, windows: Windows, model: Model, threshold: float) -> Iterator[Alert]:
        """Takes flagged flows in order of time. Yields what the groups that this closes have to say."""
        first_new = self._grouper.opened
        flagged = flagged.with_columns(group=self._grouper.assign(flagged))
        closed = {span.number: span for span in self._grouper.closed}
        spans = closed | {span.number: span for span in self._grouper.open.values()}
        self._grouper.closed.clear()
        yield from self._report(sorted(closed.keys() - set(flagged["group"].unique())))
        # A few groups at a time: where each flow is an alert of its own, all of them would fill the memory.
        blocks = pl.col("group").rank("dense") // _GROUPS_AT_ONCE
        for _, block in sorted(
            flagged.with_columns(block=blocks).partition_by("block", as_dict=True).items()
        ):
            new = block.with_row_index("at").filter(pl.col("group") >= first_new)
            best = new.group_by("group").agg(pl.col("at").get(pl.col("score").arg_max()))["at"]
            for number, alert in _open_alerts(block[best.sort()], spans, windows, model, threshold):
                self._groups[number] = _OpenAlert(alert=alert)
            parts = _parts(block)
            for part in parts.iter_rows(named=True):
                self._groups[part["group"]].add(part)
            yield from self._report(sorted(closed.keys() & set(parts["group"])))

    def has_news(self) -> bool:
        return any(not group.reported for group in self._groups.values())

    def announce(self) -> list[Alert]:
        """For live input: alerts for new groups at once, and summaries of those that grew or went quiet."""
        now = time.time()
        for span in list(self._grouper.open.values()):
            if now - self._groups[span.number].touched > span.idle:
                self._grouper.close(span)
        return self._take_closed() + self._named(
            [group.report() for group in self._groups.values() if group.is_due(now)]
        )

    def finish(self) -> list[Alert]:
        for span in list(self._grouper.open.values()):
            self._grouper.close(span)
        return self._take_closed()

    def _take_closed(self) -> list[Alert]:
        numbers = sorted(span.number for span in self._grouper.closed)
        self._grouper.closed.clear()
        return self._report(numbers)

    def _report(self, closed: list[int]) -> list[Alert]:
        groups = [self._groups.pop(number) for number in closed]
        return self._named([group.report() for group in groups if group.alert.count > group.reported])

    def _named(self, alerts: list[Alert]) -> list[Alert]:
        known = self._names.read() if alerts else {}
        for alert in alerts:
            alert.peer_name = known.get(alert.peer or "")
        return alerts


def _parts(flagged: pl.DataFrame) -> pl.DataFrame:
    """What each group gains from these flows."""
    listed = flagged.filter(pl.int_range(pl.len()).over("group") < LISTED_FLOWS)
    totals = flagged.group_by("group").agg(
        pl.col("src_addr", "dst_addr").drop_nulls().unique().head(COUNTED_ADDRESSES),
        pl.col("dst_port").drop_nulls().unique(),
        pl.col("evidence").drop_nulls().unique(maintain_order=True).head(_MOST_EVIDENCE),
        pl.col("bytes").cast(pl.Float64).sum(),
        pl.col("company").max(),
        count=pl.len(),
        votes=pl.col("category").value_counts(),
        peak=pl.col("score").max(),
        latest=pl.col("time").max(),
        seconds=pl.col("duration").sum(),
        sent=pl.col("src_bytes").cast(pl.Float64).sum(),
        unanswered=pl.col("state").is_in(UNANSWERED).sum(),
        handshakes=(pl.col("state").is_in(_ESTABLISHED) & (pl.col("src_packets") >= 3)).sum(),
        start=pl.col("time").min(),
        end=(pl.col("time") + pl.col("duration").fill_null(0)).max(),
    )
    # A flow with a time is named by it; only one without needs its file and row.
    unneeded = () if listed["time"].has_nulls() else ("row", "file")
    shown = [name for name in _LISTED if name not in unneeded and listed[name].null_count() < len(listed)]
    return totals.join(listed.group_by("group").agg(flows=pl.struct(shown)), on="group")


def _open_alerts(
    leads: pl.DataFrame, spans: dict[int, Span], windows: Windows, model: Model, threshold: float
) -> Iterator[tuple[int, Alert]]:
    rows, model_hash = leads.select(*_LISTED, *_EXPLAINING).to_dicts(), model.hash
    # Flows get their reason when they are reported, from all that their group then holds.
    explanations: Iterator[list[Reason]] = repeat([], len(rows))
    if model.spec.flow_schema != FLOW.name:
        explanations = explain(model, windows.inputs(leads["window"].to_numpy()), leads["columns"].to_list())
    for row, reasons in zip(rows, explanations, strict=True):
        lead = AlertFlow.model_validate(row | {"community_id": community_id(row)})
        identity = lead.model_dump_json(exclude={"score"} if lead.time is None else {"score", "row", "file"})
        alert = Alert(
            id=str(uuid.uuid5(_NAMESPACE, f"{model_hash} {row['category']} {identity}")),
            category=row["category"],
            grouped_by=spans[row["group"]].key[0],
            direction=None if lead.src_addr is None else DIRECTIONS[row["direction"]],
            lead=lead,
            reasons=explain_unfamiliar(row) if row["category"] == UNFAMILIAR else reasons,
            threshold=threshold,
            model_hash=model_hash,
            provenance=model.provenance,
        )
        yield row["group"], alert
