"""Labels from an analyst's verdicts on past alerts. A verdict covers its whole alert."""

import codecs
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tocsin_detector.casebook.database import labels_in
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.errors import DamagedFileError, FlowError
from tocsin_detector.flows.files import find_files, iter_lines, opened
from tocsin_detector.flows.labels.scope import Scope, period_of, port_ranges, rows_within
from tocsin_detector.flows.labels.sheet import read_sheet
from tocsin_detector.flows.labels.verdict_words import verdict_label
from tocsin_detector.flows.schema import ATTACK
from tocsin_detector.flows.settings import FeedbackLabels, LabelSettings


class _Flow(BaseModel):
    time: float | None = Field(default=None, ge=-1e11, le=1e11)
    src_addr: str | None = None
    dst_addr: str | None = None
    src_port: int | None = Field(default=None, ge=0, le=65535)
    dst_port: int | None = Field(default=None, ge=0, le=65535)
    protocol: int | None = Field(default=None, ge=0, le=255)


class AlertExtent(BaseModel):
    """What an EVE alert says of which flows are its own."""

    alert_id: str
    category: str = ATTACK
    flows: list[_Flow]
    flow_count: int = 0
    scope: Scope | None = None
    start: AwareDatetime | None = None
    end: AwareDatetime | None = None
    sources: int = 0
    targets: int = 0
    ports: int = 0

    def unlisted(self) -> Scope | None:
        """Where the flows lie that it does not list, if there are any."""
        growing = self.scope and self.scope.ahead
        return self.whole() if growing or self.flow_count > len(self.flows) else None

    def whole(self) -> Scope:
        """An alert that was written without a scope has only its counts to go by."""
        if self.scope:
            return self.scope
        sources = sorted({flow.src_addr for flow in self.flows if flow.src_addr})
        targets = sorted({flow.dst_addr for flow in self.flows if flow.dst_addr})
        ports = {flow.dst_port for flow in self.flows if flow.dst_port is not None}
        return Scope(
            first=self.start.timestamp() if self.start else None,
            last=self.end.timestamp() if self.end else None,
            sources=sources if len(sources) >= self.sources else None,
            targets=targets if len(targets) >= self.targets else None,
            ports=port_ranges(list(ports)) if len(ports) >= self.ports else None,
        )

    def periods(self) -> list[tuple[float, float]]:
        scopes = [Scope(first=flow.time, last=flow.time) for flow in self.flows]
        return sorted({period_of(scope) for scope in [*scopes, self.unlisted()] if scope})


class _Alert(BaseModel):
    tocsin: AlertExtent


@dataclass(frozen=True)
class AlertRuling:
    alert: AlertExtent
    label: str | None


FLOW_IDENTITY = tuple(_Flow.model_fields)
"""The columns by which an alert names a flow."""


class Feedback:
    """A flow that an alert lists takes that alert's verdict. Otherwise the last verdict wins."""

    def __init__(self, labels: LabelSettings, notify: Callable[[str], None] | None) -> None:
        self.rulings: list[AlertRuling] = []
        self.missing: list[str] = []
        """The alerts that have a verdict and were not found."""
        if labels.feedback:
            self._read_sheet(labels.feedback, notify or (lambda _: None))
        for line, label in labels_in(labels.casebook) if labels.casebook else ():
            self.rulings.append(AlertRuling(_Alert.model_validate_json(line).tocsin, label))
        rows = [
            (*flow.model_dump().values(), place)
            for place, ruling in enumerate(self.rulings)
            for flow in ruling.alert.flows
            if flow.src_addr or flow.time is not None
        ]
        types = {name: FLOW_COLUMNS[name] for name in FLOW_IDENTITY} | {"place": pl.Int64()}
        listed = pl.DataFrame(rows, schema=types, orient="row").select("place", key=_key())
        self._listed = listed.unique("key", keep="last")
        self._scopes = {n: scope for n, each in enumerate(self.rulings) if (scope := each.alert.unlisted())}
        self._labels = pl.Series([*(ruling.label for ruling in self.rulings), None], dtype=pl.String)

    def match(self, table: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Which flows have a verdict, and its label."""
        none, places = len(self.rulings), list(self._scopes)
        chosen = np.full(len(table), none)
        for index, rows in rows_within(list(self._scopes.values()), table):
            chosen[rows] = places[index]
        listed = table.select(key=_key()).join(self._listed, on="key", how="left", maintain_order="left")
        found = listed["place"].fill_null(pl.Series(chosen))
        return found < none, self._labels.gather(found)

    def _read_sheet(self, settings: FeedbackLabels, notify: Callable[[str], None]) -> None:
        verdicts: dict[str, str | None] = {}
        for place, row in read_sheet(settings.file, ("alert_id", "label")):
            try:
                if not row["label"]:
                    raise FlowError("the label is empty; write benign, attack, a family, or unlabelled.")
                verdicts.pop(row["alert_id"], None)
                verdicts[row["alert_id"]] = verdict_label(row["label"], any_name=True)
            except FlowError as error:
                raise FlowError(f"{place}: {error}") from None
        found = find_alerts(settings.alerts, verdicts, notify) if verdicts else {}
        self.rulings += [
            AlertRuling(found[name][0], label) for name, label in verdicts.items() if name in found
        ]
        if missing := sorted(verdicts.keys() - found.keys()):
            notify(
                f"{settings.file} names {len(missing):,} alerts that were not found, such as '{missing[0]}'."
            )
        self.missing = missing


def find_alerts(
    paths: Sequence[Path], ids: Collection[str], notify: Callable[[str], None]
) -> dict[str, tuple[AlertExtent, bytes]]:
    """Of each of these alerts, the line that counts the most flows: a summary takes its alert's place."""
    found: dict[str, tuple[AlertExtent, bytes]] = {}
    for line in _alert_lines(paths, notify):
        # Other lines may share the file. A damaged alert shows as one that was not found.
        if line.partition(b'"alert_id"')[2].partition(b'"')[2].partition(b'"')[0].decode("latin-1") in ids:
            with suppress(ValidationError):
                alert = _Alert.model_validate_json(line).tocsin
                if alert.flow_count >= found.get(alert.alert_id, (alert,))[0].flow_count:
                    found[alert.alert_id] = alert, line
    return found


def _alert_lines(paths: Sequence[Path], notify: Callable[[str], None]) -> Iterator[bytes]:
    for file in find_files(paths):
        try:
            with suppress(DamagedFileError), opened(file) as stream:
                for lines in iter_lines(stream, file.name):
                    for line in lines.data.removeprefix(codecs.BOM_UTF8).splitlines():
                        yield line[line.find(b"{") :]
        except (FlowError, FileNotFoundError) as error:
            notify(f"Passed over, in whole or in part: {error}")


def _key() -> pl.Expr:
    """To the millisecond, as some tools that pass JSON on round its numbers."""
    return pl.struct((pl.col("time") * 1000).round().cast(pl.Int64), *FLOW_IDENTITY[1:]).hash()
