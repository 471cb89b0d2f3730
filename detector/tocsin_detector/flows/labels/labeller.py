"""Applies a site's label sources to batches of flows, each overriding the one before."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.files import File, find_files
from tocsin_detector.flows.labels.alerts import flow_key, read_alerts
from tocsin_detector.flows.labels.feedback import Feedback
from tocsin_detector.flows.labels.range_index import RangeIndex
from tocsin_detector.flows.labels.ranges import read_ranges
from tocsin_detector.flows.labels.slips import without_slips
from tocsin_detector.flows.schema import BENIGN, FLOW
from tocsin_detector.flows.settings import InputSettings


class Labeller:
    """Reads the label files once. `files` are the logs, where Suricata's alerts are by default."""

    def __init__(
        self, settings: InputSettings, files: Sequence[File] = (), notify: Callable[[str], None] | None = None
    ) -> None:
        labels = self._labels = settings.labels
        self._ranges = (
            RangeIndex(read_ranges(labels.ranges, settings.timezone, notify)) if labels.ranges else None
        )
        self.feedback = Feedback(labels, notify) if labels.feedback or labels.casebook else None
        self._benign_words = settings.mapping.benign if settings.mapping else ()
        self._notify, self._slips = notify, set[str]()
        self._alerts = None
        if suricata := labels.suricata:
            self._alerts = read_alerts(find_files(suricata.alerts) if suricata.alerts else files, suricata)

    def label(self, flows: Flows, notify: Callable[[str], None] | None = None) -> Flows:
        flows, slips = without_slips(flows, self._benign_words)
        for word, meant in slips.items():
            if (tell := notify or self._notify) and word not in self._slips:
                self._slips.add(word)
                tell(
                    f"{flows.source} has the label '{word[:60]}', which would name an attack, so those flows are "
                    f"left unlabelled; did you mean '{meant}'?"
                )
        table = flows.table
        label = table["label"]
        verdicts, presumed = self._verdicts(flows), self._presumed_benign(flows)
        if not verdicts and not presumed:
            flows.tally.labelled += Counter(column=label.count())
            return flows
        # Which source spoke last of each flow. It may have said that the flow is to have no label.
        source = pl.repeat("column", table.height, eager=True).set(label.is_null(), None)
        for name, rows, family in verdicts:
            label = family.zip_with(rows, label)
            source = source.set(rows, name)
        for name, rows in presumed:
            rows = rows & source.is_null()
            label, source = label.set(rows, BENIGN), source.set(rows, name)
        flows.tally.labelled.update(dict(source.filter(label.is_not_null()).value_counts().iter_rows()))
        return replace(flows, table=table.with_columns(label=label))

    def _verdicts(self, flows: Flows) -> list[tuple[str, pl.Series, pl.Series]]:
        table, verdicts = flows.table, []
        if flows.definition != FLOW and (
            self._labels.suricata or self._labels.ranges or self._labels.feedback
        ):
            raise FlowError(
                f"{flows.source} is a '{flows.schema}' table, which has no addresses or times "
                "for ranges, alerts or feedback to label."
            )
        if self._alerts is not None:
            key = flow_key(pl.col("flow_id"), pl.col("src_addr"), pl.col("dst_addr"))
            rows, family = _look_up(table, key, self._alerts)
            # An alert that does not count leaves a column's label alone, but rules out presuming anything.
            suspect = (rows | table["alerted"].fill_null(False)) & table["label"].is_null()
            verdicts.append(("suricata", family.is_not_null() | suspect, family))
        if self._ranges is not None:
            verdicts.append(("ranges", *self._ranges.match(table)))
        if self.feedback and self.feedback.rulings and flows.definition == FLOW:
            verdicts.append(("feedback", *self.feedback.match(table)))
        return verdicts

    def _presumed_benign(self, flows: Flows) -> list[tuple[str, pl.Series]]:
        presumed = []
        if self._labels.suricata and self._labels.suricata.unalerted == BENIGN:
            # Only Suricata's own flows: its silence says nothing of what another sensor saw.
            presumed.append(("unalerted", flows.table["alerted"].is_not_null()))
        if self._labels.otherwise == BENIGN:
            presumed.append(("otherwise", flows.table["label"].is_null()))
        return presumed


def _look_up(table: pl.DataFrame, key: pl.Expr, known: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    found = table.select(key=key).join(
        known.with_columns(found=True), on="key", how="left", maintain_order="left"
    )
    return found["found"].is_not_null(), found["family"]
