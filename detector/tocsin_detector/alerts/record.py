"""What a calibration keeps of a site's traffic: however long the period, the flows that come closest to an alert."""

from collections import Counter

import numpy as np
import polars as pl

from tocsin_detector.alerts.grouping import idle_seconds
from tocsin_detector.alerts.judge import Judge, categories
from tocsin_detector.alerts.scoring import Scorer, Threshold
from tocsin_detector.features import check_schema, flow
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import Flows
from tocsin_detector.flows.recent import DAY
from tocsin_detector.flows.schema import ATTACK, BENIGN, FLOW
from tocsin_detector.kinds import SUSPICIOUS
from tocsin_detector.model.file import Model


class Recorder:
    """Judges batches as `detect` would. Flows that are not labelled as attacks count as benign.

    Past `most` rows, the flows of a pair that lie close in time become one row, with the highest score and their
    count in `flows`. If that is not enough the lowest rows go, and `floor` rises to their score.
    """

    def __init__(self, model: Model, home: HomeNetwork | None, most: int) -> None:
        self._model, self._most, self._judge = model, most, Judge(model.spec, home)
        self._parts: list[pl.DataFrame] = []
        self._hours = pl.DataFrame(schema=dict.fromkeys(("hour", "first", "last"), pl.Float64))
        self.flows, self.floor, self.shapes = 0, -np.inf, Counter[int]()

    @property
    def days(self) -> float | None:
        """A silence of over a day is a hole in the logs, or a wrong clock, and not quiet traffic."""
        gaps = np.diff(self._hours.sort("hour").select("first", "last").to_numpy().ravel())
        return float(gaps[gaps < DAY].sum()) / DAY or None

    def add(self, flows: Flows) -> None:
        check_schema(spec := self._model.spec, flows)
        if (table := flows.table).is_empty():
            return
        judged = self._judge.judge(self._model, Threshold(), table)
        windows, unnamed = judged.windows, SUSPICIOUS if spec.memory else ATTACK
        if spec.flow_schema == FLOW.name:
            rows = table.select("time", "src_addr", "dst_addr", shape=flow.shapes(table, windows.directions))
        else:
            rows = pl.DataFrame(
                schema={"time": pl.Float64, "src_addr": pl.String, "dst_addr": pl.String}
            ).clear(len(table))
            rows = rows.with_columns(shape=0)
        rows = rows.with_columns(
            direction=windows.directions,
            category=pl.Series([unnamed, *categories(spec)[1:]]).gather(judged.places),
            score=judged.scores,
            flows=pl.lit(1, pl.Int64),
            window=np.arange(len(table)),
        ).filter(table["label"].fill_null(BENIGN) == BENIGN)
        self._note_times(rows["time"].drop_nulls())
        # The first flow of each shape stays whatever its score: it may turn out to be the only one.
        novel = pl.col("shape").is_first_distinct() & ~pl.col("shape").is_in(list(self.shapes))
        kept = rows.with_columns(novel=novel).filter(pl.col("novel") | (pl.col("score") > self.floor))
        self.flows += len(rows)
        self.shapes.update(dict(rows["shape"].value_counts().iter_rows()))
        if len(kept):
            inputs = windows.inputs(kept["window"].to_numpy())
            opinions = Scorer(self._model).inputs(inputs)[0]
            self._parts.append(
                kept.drop("window").with_columns(
                    opinion=opinions, inputs=pl.Series(inputs.reshape(len(kept), -1))
                )
            )
        if sum(map(len, self._parts)) > 2 * self._most:
            self._parts = [self.table()]

    def table(self) -> pl.DataFrame:
        """In order of time."""
        table = pl.concat(self._parts)
        if len(table) > self._most:
            # Close enough that the rows left keep an alert open just when the flows would.
            alone = pl.when(pl.col("novel") | pl.col("time").is_null()).then(pl.int_range(pl.len()))
            stretch = pl.struct(
                "src_addr", "dst_addr", "category", alone=alone, at=pl.col("time") // (idle_seconds() / 3)
            )
            table = table.sort("score", descending=True, maintain_order=True).with_columns(
                stretch=stretch.hash()
            )
            table = (
                table.with_columns(pl.col("flows").sum().over("stretch"))
                .unique("stretch", keep="first", maintain_order=True)
                .drop("stretch")
            )
        if len(table) > self._most:
            self.floor = max(self.floor, table["score"][self._most])
            table = table.filter(pl.col("novel") | (pl.col("score") > self.floor))
        return table.sort("time", maintain_order=True)

    def _note_times(self, times: pl.Series) -> None:
        hours = pl.DataFrame({"hour": times // 3600, "first": times, "last": times})
        self._hours = (
            pl.concat([self._hours, hours]).group_by("hour").agg(pl.col("first").min(), pl.col("last").max())
        )
