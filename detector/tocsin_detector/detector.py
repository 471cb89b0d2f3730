"""The Python API: load a model, then score a DataFrame or turn it into alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from tocsin_detector.alerts.alert import Alert
from tocsin_detector.alerts.calibration import Calibration, beside
from tocsin_detector.alerts.judge import Judge, categories
from tocsin_detector.alerts.scoring import Scorer, Threshold
from tocsin_detector.alerts.stream import AlertStream, Policy, Watch
from tocsin_detector.alerts.suppression import Rule
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import check_schema, schema_of
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import columns_read
from tocsin_detector.flows import FlowParser, Flows
from tocsin_detector.flows.columns import FLOW_COLUMNS
from tocsin_detector.flows.errors import UnknownFormatError
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.model.file import Model, load_model
from tocsin_detector.starter import STARTER

Frame = Any
"""`Flows`, or a polars or pandas DataFrame with the columns of the model's schema or of a known log."""


@dataclass(frozen=True)
class Detector:
    model: Model
    threshold: Threshold
    home: HomeNetwork | None = None
    """None: inferred from the flows."""
    calibration: Path | None = None
    """The file from which the threshold was worked out, if any."""

    @classmethod
    def load(
        cls,
        path: Path | str = STARTER,
        *,
        calibration: Path | str | None = None,
        threshold: float | None = None,
        home: HomeNetwork | None = None,
    ) -> Self:
        """The threshold is the one given, else the calibration's (by default beside the model), else 0."""
        model = load_model(path)
        Scorer(model).check()
        if threshold is not None:
            if calibration is not None or not np.isfinite(threshold):
                raise DetectorError("Give either a finite threshold or a calibration.")
            return cls(model, Threshold(threshold), home)
        place = beside(Path(path)) if calibration is None else Path(calibration)
        if calibration is None and not place.exists():
            return cls(model, Threshold(), home)
        stored = Calibration.load(place, model, home)
        return cls(model, stored.fit(model).threshold, stored.home, place)

    def score(self, frame: Frame) -> pl.DataFrame:
        """A row for each row given: `score` (its pair's evidence so far), `flagged`, and `category` if flagged."""
        judged = Judge(self.model.spec, self.home).judge(self.model, self.threshold, self._flows(frame).table)
        names = pl.Series([None, *categories(self.model.spec)[1:]], dtype=pl.String)
        return pl.DataFrame(
            {"score": judged.scores, "flagged": judged.places != 0, "category": names.gather(judged.places)}
        )

    def alerts(self, frame: Frame, rules: Sequence[Rule] = (), watch: Watch | None = None) -> list[Alert]:
        stream = self.stream(rules, watch)
        return [*stream.feed(self._flows(frame)), *stream.groups.finish()]

    def stream(self, rules: Sequence[Rule] = (), watch: Watch | None = None) -> AlertStream:
        """For flows that come in batches."""
        return AlertStream(Policy(self.model, self.threshold, rules, watch), self.home)

    def _flows(self, frame: Frame) -> Flows:
        flows = frame if isinstance(frame, Flows) else self._convert(_polars(frame))
        check_schema(self.model.spec, flows)
        return flows

    def _convert(self, frame: pl.DataFrame) -> Flows:
        schema = schema_of(self.model.spec)
        if missing := [name for name in columns_read(schema) if name not in frame.columns]:
            return _as_log(frame, f"the {schema.name!r} schema's column {missing[0]!r}")
        types: dict[str, pl.DataType] = dict(FLOW_COLUMNS)
        if schema.name != FLOW.name:
            types = dict.fromkeys(schema.numeric, pl.Float64()) | dict.fromkeys(
                schema.categorical, pl.String()
            )
        try:
            table = pl.DataFrame([_column(frame, name, kind) for name, kind in types.items()])
        except pl.exceptions.PolarsError as error:
            raise DetectorError(f"The DataFrame has a bad column: {str(error).splitlines()[0]}.") from None
        return Flows("dataframe", schema, table)


def _polars(frame: Frame) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame):
        return frame
    if not hasattr(frame, "notna"):
        raise DetectorError(f"Expected flows or a DataFrame, not {type(frame).__name__}.")
    return pl.DataFrame({str(name): _from_pandas(column) for name, column in frame.items()})


def _from_pandas(column: Frame) -> pl.Series:
    """By way of arrays and lists, since polars' own conversion needs pyarrow."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf" and column.notna().any():
        return pl.Series(column.to_numpy(), nan_to_null=True)
    return pl.Series(column.to_numpy(object, na_value=None).tolist(), strict=False)


def _column(frame: pl.DataFrame, name: str, kind: pl.DataType) -> pl.Series:
    if name not in frame.columns:
        return pl.Series(name, dtype=kind).clear(len(frame))
    column = frame[name]
    if column.dtype == pl.Datetime:
        column = column.dt.epoch("us") / 1e6
    elif column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    if column.dtype.is_float():
        column = column.set(~column.is_finite(), None)
    return column.cast(kind)


def _as_log(frame: pl.DataFrame, lacking: str) -> Flows:
    """Reads a frame that has a sensor's own column names as that sensor's CSV."""
    columns = [
        _column(frame, name, pl.String()) for name, kind in frame.schema.items() if not kind.is_nested()
    ]
    try:
        flows = FlowParser("The DataFrame", merge=False).feed(pl.DataFrame(columns).write_csv().encode())
    except UnknownFormatError:
        flows = None
    if flows is None:
        raise DetectorError(f"The DataFrame lacks {lacking}, and is no known log either.")
    if len(flows.table) != len(frame):
        problems = flows.tally.describe_problems() or ["some rows are not whole flows"]
        raise DetectorError(f"The DataFrame cannot be scored row for row: {problems[0]}.")
    return flows
