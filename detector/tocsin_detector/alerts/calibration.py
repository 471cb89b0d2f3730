"""A site's own threshold, from its own traffic and a budget of false alarms.

A calibration holds the traffic, not the threshold, so the threshold can be worked out for each new model.
Besides the model's score it uses the site's familiar kinds of flow: a model cannot know an attack that no
site has met, but such traffic is often of a kind that this site never had. That gets half the budget at most.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tocsin_detector.alerts.grouping import Grouper
from tocsin_detector.alerts.scoring import Scorer, Threshold, kinds_of
from tocsin_detector.errors import DetectorError
from tocsin_detector.features import check_schema
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import Windower, columns_read
from tocsin_detector.flows import Flows
from tocsin_detector.flows.schema import BENIGN, FLOW
from tocsin_detector.model.file import Model
from tocsin_detector.spec import ModelSpec
from tocsin_detector.stored import read_stored, write_stored

DEFAULT_FLOWS = 250_000
_ROWS_AT_ONCE = 65_536
_DAY = 86_400
_MOST_FLAGGED = 0.01
"""A budget of alerts could be met by flagging everything, as one long group. So it flags at most this."""
_MARGIN = 1e-3
"""A score can differ in its last bits with the size of the batch, and many flows are identical."""


class Budget(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    false_alarm_rate: float | None = Field(default=None, gt=0, le=0.5)
    alerts_per_day: float | None = Field(default=None, gt=0)
    unfamiliar: bool = True
    """Whether flows of an unfamiliar kind may be flagged too."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.false_alarm_rate is None) == (self.alerts_per_day is None):
            raise ValueError("give either a false-alarm rate or a number of alerts per day")
        return self


class _Header(BaseModel):
    kind: Literal["calibration"]
    version: Literal[1]
    flow_schema: str
    budget: Budget
    home: list[str] | None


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


@dataclass(frozen=True)
class Calibration:
    flow_schema: str
    table: pl.DataFrame
    """Flows that are not labelled as attacks count as benign. The rest are only their hosts' history."""
    budget: Budget
    home: HomeNetwork | None = None

    @classmethod
    def gather(
        cls,
        spec: ModelSpec,
        batches: Iterable[Flows],
        budget: Budget,
        home: HomeNetwork | None = None,
        most: int = DEFAULT_FLOWS,
    ) -> Self:
        """From the last `most` flows of the batches."""
        tables: deque[pl.DataFrame] = deque()
        held = 0
        for flows in batches:
            check_schema(spec, flows)
            tables.append(flows.table.select(*columns_read(flows.definition), "label"))
            held += len(flows.table)
            while held - len(tables[0]) >= most:
                held -= len(tables.popleft())
        if not held:
            raise DetectorError("There are no flows to calibrate on.")
        return cls(spec.flow_schema, pl.concat(tables).tail(most), budget, home)

    @classmethod
    def load(cls, path: Path) -> Self:
        header, table = read_stored(path, _Header, "a calibration")
        home = None if header.home is None else HomeNetwork.parse(header.home)
        return cls(header.flow_schema, table, header.budget, home)

    def save(self, path: Path) -> None:
        home = self.home.texts if self.home else None
        header = _Header(
            kind="calibration", version=1, flow_schema=self.flow_schema, budget=self.budget, home=home
        )
        write_stored(path, header, self.table)

    def fit(self, model: Model) -> Fit:
        if model.spec.flow_schema != self.flow_schema:
            raise DetectorError(
                f"The model reads the {model.spec.flow_schema!r} schema, but the calibration holds "
                f"{self.flow_schema!r} data; run `tocsin calibrate` again."
            )
        benign = _Benign(self._scored(model), self.budget)
        scores = benign.flows["score"].to_numpy()
        flagged = np.zeros(len(scores), np.bool_)
        threshold = Threshold()
        if self.budget.unfamiliar and self.flow_schema == FLOW.name:
            # Each flow stands in for a future one, judged by all the others: the only one of its kind is new.
            lone = benign.flows["kind"].is_unique().to_numpy()
            if (level := benign.lowest_level(lone, flagged, share=0.5)) is not None:
                threshold = Threshold(
                    familiar=frozenset(benign.flows["kind"].unique()), unfamiliar_score=level
                )
                flagged = lone & (scores > level)
        level = benign.lowest_level(~flagged, flagged, share=1)
        enough = level is not None
        if level is None:
            level = max(float(scores.max()) + _MARGIN, threshold.score)
        flagged |= scores > level
        return Fit(
            threshold=replace(threshold, score=round(level, 4)),
            flows=len(scores),
            false_alarm_rate=float(flagged.mean()),
            alerts_per_day=benign.alerts(flagged) / benign.days if benign.days else None,
            days=benign.days,
            enough=enough,
        )

    def _scored(self, model: Model) -> pl.DataFrame:
        is_flow = self.flow_schema == FLOW.name
        windower, parts = Windower(model.spec, self.home), []
        for table in self.table.iter_slices(_ROWS_AT_ONCE):
            windows = windower.feed(table)
            scores, classes = Scorer(model).windows(windows)
            part = pl.DataFrame({"score": scores, "category": classes, "direction": windows.directions})
            if is_flow:
                part = part.hstack(table.select("time", "src_addr", "dst_addr")).with_columns(
                    kind=kinds_of(windows)
                )
            else:
                part = part.with_columns(time=pl.lit(None, pl.Float64), kind=0)
            parts.append(part.filter(table["label"].fill_null(BENIGN) == BENIGN))
        scored = pl.concat(parts).sort("time", maintain_order=True)
        if scored.is_empty():
            raise DetectorError("Every flow is labelled as an attack; calibration needs benign ones.")
        return scored


class _Benign:
    """Scored benign flows in order of time, and how much of a budget flagging some of them uses."""

    def __init__(self, flows: pl.DataFrame, budget: Budget) -> None:
        self.flows, self._budget = flows, budget
        gaps = np.diff(flows["time"].drop_nulls().to_numpy())
        # A silence of over a day is a hole in the logs, or a wrong clock, and not quiet traffic.
        self.days = float(gaps[gaps < _DAY].sum()) / _DAY or None
        if budget.alerts_per_day and not self.days:
            raise DetectorError("These flows span no time, so give a false-alarm rate, not alerts per day.")

    def alerts(self, flagged: NDArray[np.bool_]) -> int:
        grouper = Grouper()
        grouper.assign(self.flows.filter(flagged))
        return grouper.opened

    def lowest_level(
        self, among: NDArray[np.bool_], flagged: NDArray[np.bool_], share: float
    ) -> float | None:
        """The lowest score above which more flows can be flagged within a share of the budget, if any."""
        scores = self.flows["score"].to_numpy()
        levels: list[float] = [*(np.sort(scores[among])[::-1].astype(np.float64) + _MARGIN).tolist(), -np.inf]
        too_low = bisect_left(
            levels, True, key=lambda level: self.spent(flagged | (among & (scores > level))) > share
        )
        return levels[too_low - 1] if too_low else None

    def spent(self, flagged: NDArray[np.bool_]) -> float:
        """1 is the whole budget. One more than was seen is counted, as the next flow may top them all."""
        rate = (int(flagged.sum()) + 1) / (len(flagged) + 1)
        if self._budget.false_alarm_rate:
            return rate / self._budget.false_alarm_rate
        if flagged.mean() > _MOST_FLAGGED:
            return np.inf
        return (self.alerts(flagged) + 1) / ((self._budget.alerts_per_day or 0) * (self.days or 0))


def beside(model_path: Path) -> Path:
    """Where a model file's calibration is kept, unless another place is named."""
    return model_path.with_suffix(".calibration")
