"""A site's own threshold, from its own traffic and a budget of false alerts.

A budget is a limit, not a quota: the threshold is raised as far as the budget needs, and never lowered. A
calibration holds the flows that matter, not the threshold, so that it can be worked out for each new model.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tocsin_detector.alerts.evidence import changed_scores
from tocsin_detector.alerts.grouping import Grouper
from tocsin_detector.alerts.record import Recorder
from tocsin_detector.alerts.scoring import Scorer, Threshold
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import schema_of
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import Flows
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.model.file import Model
from tocsin_detector.model.weights import Floats
from tocsin_detector.spec import ModelSpec
from tocsin_detector.stored import read_stored, write_stored

DEFAULT_FLOWS = 50_000
_MARGIN = 1e-3
"""A score can differ in its last bits with the size of the batch, and many flows are identical."""


class Budget(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    false_alarm_rate: float | None = Field(default=None, gt=0, le=0.5)
    alerts_per_day: float | None = Field(default=None, gt=0)
    unfamiliar: bool = False
    """Whether flows of a shape that the traffic never had may be flagged too, for up to half the budget."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.false_alarm_rate is None) == (self.alerts_per_day is None):
            raise ValueError("give either a false-alarm rate or a number of alerts per day")
        return self


class Period(BaseModel):
    """What is known of all the benign flows, kept or not, and of the model that judged them."""

    spec: ModelSpec
    model_hash: str
    flows: int
    days: float | None
    floor: float | None
    """Every flow that scored above this is kept. None if all are."""
    shapes: dict[int, int]


class _Header(BaseModel):
    kind: Literal["calibration"]
    version: Literal[1, 2]
    flow_schema: str
    budget: Budget
    home: list[str] | None
    period: Period | None = None
    """Version 1 has none: its table is the flows themselves."""


@dataclass(frozen=True)
class Fit:
    """A threshold, and what it gives on the calibration's own flows."""

    threshold: Threshold
    flows: int
    false_alarm_rate: float
    alerts_per_day: float | None
    days: float | None
    enough: bool
    """False if the flows are too few for so small a budget. The threshold is then above them all, or 0."""
    alerts: list[dict[str, Any]]
    """What the default threshold raises on these flows, highest first. `hidden` marks those that this one does not."""


@dataclass(frozen=True)
class Calibration:
    period: Period
    table: pl.DataFrame
    """As `Recorder` keeps it."""
    budget: Budget
    home: HomeNetwork | None = None

    @classmethod
    def gather(
        cls,
        model: Model,
        batches: Iterable[Flows],
        budget: Budget,
        home: HomeNetwork | None = None,
        most: int = DEFAULT_FLOWS,
    ) -> Self:
        """From all the batches, keeping about `most` flows."""
        recorder = Recorder(model, home, most)
        for flows in batches:
            recorder.add(flows)
        if not recorder.flows:
            raise DetectorError("There are no flows to calibrate on, other than those labelled as attacks.")
        if budget.alerts_per_day and not recorder.days:
            raise DetectorError("These flows span no time, so give a false-alarm rate, not alerts per day.")
        table, floor = recorder.table(), recorder.floor
        period = Period(
            spec=model.spec,
            model_hash=model.hash,
            flows=recorder.flows,
            days=recorder.days,
            floor=floor if np.isfinite(floor) else None,
            shapes=recorder.shapes,
        )
        return cls(period, table, budget, home)

    @classmethod
    def load(cls, path: Path, model: Model, home: HomeNetwork | None = None) -> Self:
        """`home` takes the place of the stored one."""
        header, table = read_stored(path, _Header, "a calibration")
        home = home or (None if header.home is None else HomeNetwork.parse(header.home))
        if header.flow_schema != model.spec.flow_schema:
            raise DetectorError(
                f"The model reads the {model.spec.flow_schema!r} schema, but the calibration holds "
                f"{header.flow_schema!r} data; run `tocsin calibrate` again."
            )
        if header.period:
            return cls(header.period, table, header.budget, home)
        flows = Flows("calibration", schema_of(model.spec), table)
        return cls.gather(model, [flows], header.budget, home, len(table))

    def save(self, path: Path) -> None:
        header = _Header(
            kind="calibration",
            version=2,
            flow_schema=self.period.spec.flow_schema,
            budget=self.budget,
            home=self.home.texts if self.home else None,
            period=self.period,
        )
        write_stored(path, header, self.table)

    def fit(self, model: Model) -> Fit:
        period, scores = self.period, self._scores(model)
        threshold, flagged = Threshold(), np.zeros(len(scores), np.bool_)
        if self.budget.unfamiliar and period.spec.flow_schema == FLOW.name:
            # Each flow stands in for a future one, judged by all the others: the only one of its shape is new.
            lone = (
                self.table["shape"]
                .is_in([shape for shape, count in period.shapes.items() if count == 1])
                .to_numpy()
            )
            if (level := self._lowest_level(scores, lone, flagged, share=0.5, least=-np.inf)) is not None:
                threshold = Threshold(familiar=frozenset(period.shapes), unfamiliar_score=level)
                flagged = lone & (scores > level)
        least = threshold.score if period.floor is None else max(threshold.score, period.floor + _MARGIN)
        level = self._lowest_level(scores, ~flagged, flagged, share=1, least=least)
        enough = level is not None
        level = round(max(float(scores.max()) + _MARGIN, least) if level is None else level, 4)
        flagged |= scores > level
        return Fit(
            threshold=replace(threshold, score=level),
            flows=period.flows,
            false_alarm_rate=int(self.table["flows"].filter(flagged).sum()) / period.flows,
            alerts_per_day=self._alert_count(flagged) / period.days if period.days else None,
            days=period.days,
            enough=enough,
            alerts=self._default_alerts(scores, level),
        )

    def _scores(self, model: Model) -> Floats:
        """For another model than the one that judged the traffic, each score moves as the opinions of its flows do."""
        spec, table, then = model.spec, self.table, self.period.spec
        if model.hash == self.period.model_hash:
            return table["score"].to_numpy()
        if (spec.flow_schema, spec.window, spec.memory) != (then.flow_schema, then.window, then.memory):
            raise DetectorError(
                "The calibration is for a model with other features; run `tocsin calibrate` again."
            )
        inputs = np.array(table["inputs"].to_numpy()).reshape(len(table), spec.window, -1)
        opinions = Scorer(model).inputs(inputs)[0]
        return changed_scores(table, inputs[:, 0], opinions) if spec.memory else opinions

    def _lowest_level(
        self, scores: Floats, among: NDArray[np.bool_], flagged: NDArray[np.bool_], share: float, least: float
    ) -> float | None:
        """The lowest level, from `least` up, above which more flows can be flagged within a share of the budget."""
        above = np.unique(scores[among & (scores > least)])[::-1].astype(np.float64) + _MARGIN

        def overspends(level: float) -> bool:
            return self._spent(flagged | (among & (scores > level))) > share

        if not overspends(least):
            return least
        too_low = bisect_left(above.tolist(), True, key=overspends)
        return float(above[too_low - 1]) if too_low else None

    def _spent(self, flagged: NDArray[np.bool_]) -> float:
        """1 is the whole budget. One more than was seen is counted, as the next flow may top them all."""
        if self.budget.false_alarm_rate:
            return (
                (int(self.table["flows"].filter(flagged).sum()) + 1)
                / (self.period.flows + 1)
                / self.budget.false_alarm_rate
            )
        return (self._alert_count(flagged) + 1) / (
            (self.budget.alerts_per_day or 0) * (self.period.days or 0)
        )

    def _alert_count(self, flagged: NDArray[np.bool_]) -> int:
        grouper = Grouper()
        grouper.assign(self.table.drop("inputs").filter(flagged))
        return grouper.opened

    def _default_alerts(self, scores: Floats, level: float) -> list[dict[str, Any]]:
        flagged = self.table.drop("inputs").with_columns(score=scores).filter(scores > Threshold().score)
        lead = pl.col("score").arg_max()
        alerts = flagged.group_by(group=pl.Series(Grouper().assign(flagged))).agg(
            pl.col("category", "src_addr", "dst_addr").get(lead),
            pl.col("flows").sum(),
            pl.col("score").max().cast(pl.Float64).round(3),
            hidden=pl.col("score").max() <= level,
            start=pl.col("time").min(),
            end=pl.col("time").max(),
        )
        return alerts.sort("score", "group", descending=True).drop("group").to_dicts()


def beside(model_path: Path) -> Path:
    """Where a model file's calibration is kept, unless another place is named."""
    return model_path.with_suffix(".calibration")
