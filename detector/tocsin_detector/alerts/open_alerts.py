"""The open groups of flagged flows, and when each becomes an alert."""

import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np
import polars as pl
import pydantic_core
from numpy.typing import NDArray

from tocsin_detector.alerts.alert import UNFAMILIAR, Alert, AlertFlow, Reason
from tocsin_detector.alerts.community import community_id
from tocsin_detector.alerts.explanation import explain
from tocsin_detector.alerts.grouping import Grouper, Span
from tocsin_detector.alerts.peer_names import PeerNames
from tocsin_detector.alerts.totals import LISTED, Totals, totals_by_group
from tocsin_detector.alerts.wording import explain_unfamiliar, reasons_for
from tocsin_detector.features.flow import DIRECTIONS
from tocsin_detector.features.windows import Windows
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.model.file import Model

_NAMESPACE = uuid.UUID("6f1d0a52-7c0b-4f6e-9a57-0d3c8e5b21a4")
_EXPLAINING = ("group", "category", "direction", "transport", "state")
_GROUPS_AT_ONCE = 1000
_SUMMARY_SECONDS = 30
_REMINDER_SECONDS = 6 * 3600
"""So that a host that never falls quiet is heard of again."""
_REVIEW_SECONDS = 5
"""How often the groups that took no flow are looked at."""
_GAPS = 10
"""A group has stopped once it has been silent for this many of its usual gaps."""
_SUSTAINED = 10
"""A group that reaches this many flows says so at once: it is no stray flow, and may need blocking."""


@dataclass(slots=True)
class GroupStanding:
    """What changes of a group besides its totals."""

    span: Span
    touched: float
    """When the last flow arrived, by the wall clock."""
    reported: int = 0
    """The count of flows that the last alert gave."""
    reported_at: float = 0


@dataclass(slots=True)
class OpenAlert:
    standing: GroupStanding
    opening: Alert
    """Without the totals."""
    totals: Totals

    def is_due(self, now: float) -> bool:
        """Each summary needs twice the flows of the last, so that even a flood sends only a few."""
        count, reported = self.totals.count, self.standing.reported
        if reported < _SUSTAINED <= count:
            return True
        # A burst that is over is told in full, since a verdict reaches only what has been told.
        gap = ((self.totals.latest or 0) - (self.totals.start or 0)) / count
        if count > reported >= _SUSTAINED and now - self.standing.touched > max(
            _SUMMARY_SECONDS, _GAPS * gap
        ):
            return True
        wait = _SUMMARY_SECONDS if count >= 2 * reported else _REMINDER_SECONDS
        return count > reported and now - self.standing.reported_at > wait

    def report(self, now: float, names: dict[str, str], *, ended: bool) -> Alert:
        totals, standing = self.totals, self.standing
        ahead = 0 if ended else min(standing.span.idle, _REMINDER_SECONDS)
        alert = self.opening.model_copy(
            update={
                "category": totals.category,
                "flows": pydantic_core.from_json(f"[{','.join(totals.flows)}]"),
                "count": totals.count,
                "start": totals.start,
                "end": totals.end,
                "sources": len(totals.sources),
                "targets": len(totals.targets),
                "ports": len(totals.ports) // 2,
                "bytes": min(int(totals.volume), 2**63 - 1),
                "handshakes": totals.handshakes,
                "peak": totals.peak,
                "peer_name": names.get(self.opening.peer or ""),
                "evidence": list(totals.evidence),
                "scope": totals.scope(ahead) if self.opening.grouped_by != "flow" else None,
                "activity": totals.activity(),
                "is_summary": bool(standing.reported),
            }
        )
        alert.reasons = alert.reasons or reasons_for(alert, totals)
        standing.reported, standing.reported_at = totals.count, now
        return alert


@dataclass
class GroupChanges:
    """From one save of the groups to the next."""

    opened: int = 0
    """How many groups there have ever been."""
    new: list[OpenAlert] = field(default_factory=list)
    changed: list[tuple[GroupStanding, list[Totals]]] = field(default_factory=list)
    closed: list[int] = field(default_factory=list)


class OpenAlerts:
    def __init__(self, names: PeerNames, saves: Iterable[GroupChanges] = ()) -> None:
        """`saves` are what `whole` gave, and then each of `changes`."""
        self._names, opened = names, 0
        self._groups: dict[int, OpenAlert] = {}
        for changes in saves:
            opened = changes.opened
            self._apply(changes)
        self._grouper = Grouper([group.standing.span for group in self._groups.values()], opened)
        self._stirred: set[int] = set()
        self._reviewed = 0.0
        self._saved = 0
        """The groups with a lower number were there at the last save. Only their changes are noted."""
        self._gains: dict[int, list[Totals]] = {}

    def whole(self) -> Iterator[GroupChanges]:
        """All that is open, a few groups at a time."""
        groups = [self._groups[number] for number in sorted(self._groups)]
        self._saved, self._gains = self._grouper.opened, {}
        for start in range(0, max(len(groups), 1), _GROUPS_AT_ONCE):
            yield GroupChanges(self._saved, groups[start : start + _GROUPS_AT_ONCE])

    def changes(self) -> GroupChanges:
        groups, gains, opened = self._groups, self._gains, self._grouper.opened
        changes = GroupChanges(
            opened,
            new=[groups[number] for number in range(self._saved, opened) if number in groups],
            changed=[(groups[number].standing, each) for number, each in gains.items() if number in groups],
            closed=[number for number in gains if number not in groups],
        )
        self._saved, self._gains = opened, {}
        return changes

    def note(self, times: NDArray[np.float64]) -> None:
        """Takes the times of all of a batch's flows, before `add` gets the flagged ones."""
        self._grouper.note(times)

    def add(self, flagged: pl.DataFrame, windows: Windows, model: Model, threshold: float) -> Iterator[Alert]:
        """Takes flagged flows in order of time. Yields what the groups that this closes have to say."""
        grouper, now = self._grouper, time.time()
        first_new, numbers = grouper.opened, grouper.assign(flagged)
        begun, closed = {span.number: span for span in grouper.begun}, {s.number for s in grouper.closed}
        grouper.begun.clear()
        grouper.closed.clear()
        present, ranks = np.unique(numbers, return_inverse=True)
        yield from self._report(closed.difference(present.tolist()))
        # A few groups at a time: where each flow is an alert of its own, all of them would fill the memory.
        blocks = flagged.with_columns(group=numbers, block=ranks // _GROUPS_AT_ONCE)
        for _, block in sorted(blocks.partition_by("block", as_dict=True).items()):
            gains = dict(totals_by_group(block))
            for number, gained in gains.items():
                if number < first_new:
                    self._groups[number].totals.add(gained)
                    self._groups[number].standing.touched = now
                    self._note_change(number, gained)
            if max(gains) >= first_new:
                new = block.with_row_index("at").filter(pl.col("group") >= first_new)
                best = new.group_by("group").agg(pl.col("at").get(pl.col("score").arg_max()))["at"]
                for number, alert in _openings(block[best.sort()], begun, windows, model, threshold):
                    self._groups[number] = OpenAlert(GroupStanding(begun[number], now), alert, gains[number])
            self._stirred.update(gains)
            yield from self._report(closed.intersection(gains))

    def has_news(self) -> bool:
        return any(not self._groups[number].standing.reported for number in self._stirred)

    def announce(self) -> list[Alert]:
        """For live input: alerts for new groups at once, and summaries of those that grew or went quiet."""
        now, ended = time.time(), []
        if abs(now - self._reviewed) > _REVIEW_SECONDS:
            standings = (group.standing for group in self._groups.values())
            ended = self._close([each.span for each in standings if now - each.touched > each.span.idle])
            self._reviewed, self._stirred = now, set(self._groups)
        due = sorted(number for number in self._stirred if self._groups[number].is_due(now))
        self._stirred.clear()
        for number in due:
            self._note_change(number)
        return [*ended, *self._alerts([self._groups[number] for number in due], ended=False)]

    def finish(self, most: int | None = None) -> list[Alert]:
        """Ends all the groups, or the `most` oldest."""
        return self._close([self._groups[number].standing.span for number in sorted(self._groups)[:most]])

    def __len__(self) -> int:
        return len(self._groups)

    def _apply(self, changes: GroupChanges) -> None:
        self._groups |= {group.standing.span.number: group for group in changes.new}
        for standing, gains in changes.changed:
            group = self._groups[standing.span.number]
            group.standing = standing
            for gained in gains:
                group.totals.add(gained)
        for number in changes.closed:
            del self._groups[number]

    def _note_change(self, number: int, *gained: Totals) -> None:
        if number < self._saved:
            self._gains.setdefault(number, []).extend(gained)

    def _close(self, spans: list[Span]) -> list[Alert]:
        for span in spans:
            self._grouper.close(span)
        self._grouper.closed.clear()
        return self._report({span.number for span in spans})

    def _report(self, closed: set[int]) -> list[Alert]:
        self._stirred -= closed
        for number in closed:
            self._note_change(number)
        groups = [self._groups.pop(number) for number in sorted(closed)]
        return self._alerts(
            [group for group in groups if group.totals.count > group.standing.reported], ended=True
        )

    def _alerts(self, groups: list[OpenAlert], *, ended: bool) -> list[Alert]:
        now, names = time.time(), self._names.read() if groups else {}
        return [group.report(now, names, ended=ended) for group in groups]


def _openings(
    leads: pl.DataFrame, spans: dict[int, Span], windows: Windows, model: Model, threshold: float
) -> Iterator[tuple[int, Alert]]:
    rows, model_hash = leads.select(*LISTED, *_EXPLAINING).to_dicts(), model.hash
    # Flows get their reason when they are reported, from all that their group then holds.
    explanations: Iterator[list[Reason]] = repeat([], len(rows))
    if model.spec.flow_schema != FLOW.name:
        explanations = explain(model, windows.inputs(leads["window"].to_numpy()), leads["columns"].to_list())
    for row, reasons in zip(rows, explanations, strict=True):
        row["community_id"] = community_id(row) if row["src_addr"] else None
        lead = AlertFlow.model_validate(row)
        identity = lead.model_dump_json(exclude={"score"} if lead.time is None else {"score", "row", "file"})
        alert = Alert(
            id=str(uuid.uuid5(_NAMESPACE, f"{model_hash} {row['category']} {identity}")),
            category=row["category"],
            grouped_by=spans[row["group"]].grouped_by,
            direction=None if lead.src_addr is None else DIRECTIONS[row["direction"]],
            lead=lead,
            reasons=explain_unfamiliar(row) if row["category"] == UNFAMILIAR else reasons,
            threshold=threshold,
            model_hash=model_hash,
            provenance=model.provenance,
        )
        yield row["group"], alert
