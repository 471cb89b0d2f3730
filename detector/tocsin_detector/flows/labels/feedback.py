"""Labels from an analyst's verdicts on past alerts. An alert lists its flows; exactly those are labelled."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.errors import DamagedFileError
from tocsin_detector.flows.files import find_files, iter_lines, opened
from tocsin_detector.flows.labels.sheet import read_sheet, sheet_label
from tocsin_detector.flows.settings import FeedbackLabels


class _Flow(BaseModel):
    time: float | None = Field(default=None, ge=-1e11, le=1e11)
    src_addr: str | None = None
    dst_addr: str | None = None
    src_port: int | None = Field(default=None, ge=0, le=65535)
    dst_port: int | None = Field(default=None, ge=0, le=65535)
    protocol: int | None = Field(default=None, ge=0, le=255)


class _Details(BaseModel):
    alert_id: str
    flows: list[_Flow]


class _Alert(BaseModel):
    tocsin: _Details


FLOW_IDENTITY = tuple(_Flow.model_fields)
"""The columns by which an alert names a flow."""


def feedback_key() -> pl.Expr:
    """To the millisecond, as some tools that pass JSON on round its numbers."""
    return pl.struct((pl.col("time") * 1000).round().cast(pl.Int64), *FLOW_IDENTITY[1:]).hash()


def read_feedback(settings: FeedbackLabels, notify: Callable[[str], None] | None) -> pl.DataFrame:
    """The key and label of each flow that was judged. The last verdict in the file wins."""
    verdicts = {
        row["alert_id"]: (order, sheet_label(place, row["label"]))
        for order, (place, row) in enumerate(read_sheet(settings.file, ("alert_id", "label")))
    }
    rows, found = [], set()
    for alert in _iter_alerts(settings) if verdicts else ():
        if alert.alert_id in verdicts:
            found.add(alert.alert_id)
            rows += [(*flow.model_dump().values(), *verdicts[alert.alert_id]) for flow in alert.flows]
    if notify and (missing := sorted(verdicts.keys() - found)):
        notify(f"{settings.file} names {len(missing):,} alerts that were not found, such as '{missing[0]}'.")
    types = {name: FLOW_COLUMNS[name] for name in FLOW_IDENTITY} | {
        "order": pl.Int64(),
        "family": pl.String(),
    }
    judged = pl.DataFrame(rows, schema=types, orient="row").sort("order")
    return judged.select(key=feedback_key(), family="family").unique("key", keep="last")


def _iter_alerts(settings: FeedbackLabels) -> Iterator[_Details]:
    for file in find_files(settings.alerts):
        with suppress(DamagedFileError), opened(file) as stream:
            for lines in iter_lines(stream, file.name):
                for line in lines.data.removeprefix(codecs.BOM_UTF8).splitlines():
                    # Other lines may share the file. A damaged alert shows as one that was not found.
                    with suppress(ValidationError):
                        if b'"alert_id"' in line:
                            yield _Alert.model_validate_json(line).tocsin
