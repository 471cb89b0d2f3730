"""Batches of flows in, alerts out: score, flag, suppress, group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin_detector.alerts.alert import WATCHED, Alert
from tocsin_detector.alerts.judge import Judge, Judged, categories
from tocsin_detector.alerts.open_alerts import OpenAlerts
from tocsin_detector.alerts.peer_names import PeerNames
from tocsin_detector.alerts.scoring import Opinions, Scorer, Threshold
from tocsin_detector.alerts.suppression import Rule, RuleIndex
from tocsin_detector.features import check_schema, schema_of
from tocsin_detector.features.behaviour import other_sources
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import Windows, columns_read
from tocsin_detector.flows import Flows
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.model.file import Model

Watch = Callable[[pl.DataFrame], pl.DataFrame]
"""A watch list. Given flows, it returns a row for each: `evidence` (text, or null if it knows nothing)
and `raises` (true to alert even where the model does not). Evidence marks the alert that a flow joins."""

_SHOWN = (
    *("time", "flow_id", "src_addr", "dst_addr", "src_port", "dst_port", "protocol", "transport"),
    *("icmp_type", "icmp_code", "service", "duration", "bytes", "state", "src_packets", "src_bytes"),
)
_LONGEST_TEXT = 128


@dataclass(frozen=True)
class Policy:
    """All that decides whether a flow raises an alert. A running detector swaps it whole."""

    model: Model
    threshold: Threshold
    rules: Sequence[Rule] = ()
    watch: Watch | None = None

    @cached_property
    def index(self) -> RuleIndex:
        return RuleIndex(self.rules)


@dataclass(frozen=True)
class Underway:
    """A batch between two steps of `AlertStream.feed`."""

    flows: Flows
    windows: Windows | None
    """None if there are no flows."""
    opinions: Opinions | None = None


@dataclass
class Counts:
    flows: int = 0
    flagged: int = 0
    suppressed: int = 0


class AlertStream:
    def __init__(self, policy: Policy, home: HomeNetwork | None = None) -> None:
        self.policy = policy
        self.judge, self.names = Judge(policy.model.spec, home), PeerNames()
        self.groups = OpenAlerts(self.names)
        self.counts = Counts()
        self._file, self._rows_read = "", 0

    def feed(self, flows: Flows) -> Iterator[Alert]:
        """The alerts of the groups that these flows close. `groups` gives those of the rest.

        Its three steps share no state, so each may have a thread of its own while the policy stays the same.
        """
        yield from self.conclude(self.opine(self.encode(flows)))

    def encode(self, flows: Flows) -> Underway:
        check_schema(self.policy.model.spec, flows)
        empty = flows.table.is_empty()
        return Underway(flows, None if empty else self.judge.encode(self.policy.model, flows.table))

    def opine(self, batch: Underway) -> Underway:
        if batch.windows is None:
            return batch
        return replace(batch, opinions=Scorer(self.policy.model).rows(batch.windows))

    def conclude(self, batch: Underway) -> Iterator[Alert]:
        policy, flows, table = self.policy, batch.flows, batch.flows.table
        if flows.source != self._file:
            self._file, self._rows_read = flows.source, 0
        if batch.windows is None:
            return
        self.names.note(flows)
        if flows.schema == FLOW.name:
            self.groups.note(table["time"].to_numpy())
        judged = self.judge.settle(policy.model, policy.threshold, table, batch.windows, batch.opinions)
        flagged = self._flagged(table, judged)
        self._rows_read += len(table)
        self.counts.flows += len(table)
        self.counts.flagged += len(flagged)
        if policy.rules and len(flagged):
            hidden = policy.index.suppresses(flagged)
            self.counts.suppressed += int(hidden.sum())
            flagged = flagged.filter(~hidden)
        if len(flagged):
            yield from self.groups.add(flagged, judged.windows, policy.model, policy.threshold.score)

    def _flagged(self, table: pl.DataFrame, judged: Judged) -> pl.DataFrame:
        """The column `window` gives each flow's place among the windows."""
        spec, windows, scores, places = self.policy.model.spec, judged.windows, judged.scores, judged.places
        evidence = pl.Series([None], dtype=pl.String).new_from_index(0, len(table))
        if self.policy.watch and spec.flow_schema == FLOW.name:
            known = self.policy.watch(table)
            places[(places == 0) & known["raises"].fill_null(False).to_numpy()] = categories(spec).index(
                WATCHED
            )
            evidence = known["evidence"].cast(pl.String)
        rows = _in_order_of_time(table, np.flatnonzero(places), spec.flow_schema)
        if not len(rows):
            return pl.DataFrame()
        schema, chosen = schema_of(spec), table[rows]
        return _shown_columns(chosen, spec.flow_schema).with_columns(
            columns=None if schema.name == FLOW.name else chosen.select(columns_read(schema)).to_struct(),
            window=rows,
            company=other_sources(windows.features)[windows.judged[rows]]
            if spec.memory
            else pl.lit(None, pl.Int64),
            row=rows + self._rows_read + 1,
            file=pl.lit(self._file or None, pl.String),
            score=scores[rows].astype(np.float64).round(3),
            category=pl.Series(categories(spec)).gather(places[rows]),
            direction=windows.directions[rows],
            evidence=evidence.gather(rows),
        )


def _in_order_of_time(table: pl.DataFrame, rows: NDArray[np.int64], schema: str) -> NDArray[np.int64]:
    return rows[np.argsort(table["time"].to_numpy()[rows], kind="stable")] if schema == FLOW.name else rows


def _shown_columns(table: pl.DataFrame, schema: str) -> pl.DataFrame:
    """What an alert tells of its flows: nothing, for a table, and never more than a line's worth of text."""
    if schema != FLOW.name:
        return pl.DataFrame(schema={name: FLOW_COLUMNS[name] for name in _SHOWN}).clear(len(table))
    return table.select(_SHOWN).with_columns(pl.col(pl.String).str.slice(0, _LONGEST_TEXT))
