"""Which flows an alert stands for, in a few hundred bytes however many they are."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

MOST_PORT_RANGES = 32
_SLACK_SECONDS = 0.001
"""Some tools that pass JSON on round its numbers."""

Port = Annotated[int, Field(ge=0, le=65535)]
Moment = Annotated[float, Field(allow_inf_nan=False)]
Rows = NDArray[np.int64]


class Scope(BaseModel):
    """Holds a flow that meets every condition. One that is None holds for all flows."""

    first: Moment | None = None
    last: Moment | None = None
    """When the first and the last flow started."""
    ahead: float = Field(default=0, ge=0, le=86_400)
    """For an alert that may still grow: the seconds after `last` that its next summary may take."""
    sources: list[str] | None = None
    targets: list[str] | None = None
    ports: list[tuple[Port, Port]] | None = None
    """Ranges of the destination's, in order. A flow with no port goes by its form alone."""
    forms: list[Annotated[int, Field(ge=0, lt=2**31)]] | None = None
    """They keep a scanning host's ordinary traffic out of the scan."""


def flow_form() -> pl.Expr:
    """One number for a flow's protocol, its state and the power of two of its size."""
    protocol = (pl.col("protocol").cast(pl.Int64) % 256 + 1).fill_null(0)
    state = (pl.col("state").to_physical().cast(pl.Int64) + 1).fill_null(0)
    size = (64 - pl.col("bytes").bitwise_leading_zeros().cast(pl.Int64)).fill_null(0)
    return protocol * 10_000 + state * 100 + size


def port_ranges(ports: Sequence[int]) -> list[tuple[int, int]]:
    """Covers them all. Where that takes too many ranges, the narrowest gaps are closed."""
    if len(ports) < 2:
        return [(port, port) for port in ports]
    ordered = np.sort(ports)
    gaps = np.diff(ordered)
    widest = np.argsort(-gaps, kind="stable")[: MOST_PORT_RANGES - 1]
    cuts = np.sort(widest[gaps[widest] > 1])
    return list(zip(ordered[np.r_[0, cuts + 1]].tolist(), ordered[np.r_[cuts, -1]].tolist(), strict=True))


def rows_within(scopes: Sequence[Scope], table: pl.DataFrame) -> Iterator[tuple[int, Rows]]:
    """Each scope's place and its rows. A scope costs as much as its addresses have flows in the table."""
    times = table["time"].to_numpy()
    earliest, latest = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
    periods = [period_of(scope) for scope in scopes]
    near = [
        place
        for place, (first, last) in enumerate(periods)
        if scopes[place].first is None or (first <= latest and earliest <= last)
    ]
    if not near:
        return
    by_source = _rows_by(table, "src_addr", [scopes[place].sources for place in near])
    by_target = _rows_by(table, "dst_addr", [scopes[place].targets for place in near])
    ports, forms = table["dst_port"].to_numpy(), table.select(flow_form()).to_series().to_numpy()
    for place in near:
        scope, (first, last) = scopes[place], periods[place]
        sides = [
            np.concatenate([np.zeros(0, np.int64), *(index[each] for each in set(named) if each in index)])
            for index, named in ((by_source, scope.sources), (by_target, scope.targets))
            if named is not None
        ] or [np.arange(len(table))]
        rows = sides[0] if len(sides) == 1 else sides[0][np.isin(sides[0], sides[1])]
        rows = rows[~((times[rows] < first) | (times[rows] > last))]
        if scope.first is not None:
            rows = rows[~np.isnan(times[rows])]
        if scope.ports is not None:
            edges = [edge for low, high in scope.ports for edge in (low, high + 1)]
            rows = rows[np.isnan(ports[rows]) | (np.searchsorted(edges, ports[rows], "right") % 2 == 1)]
        yield place, rows if scope.forms is None else rows[np.isin(forms[rows], scope.forms)]


def period_of(scope: Scope) -> tuple[float, float]:
    return (
        -np.inf if scope.first is None else scope.first - _SLACK_SECONDS,
        np.inf if scope.last is None else scope.last + scope.ahead + _SLACK_SECONDS,
    )


def _rows_by(table: pl.DataFrame, column: str, named: list[list[str] | None]) -> dict[str, Rows]:
    wanted = pl.Series(list({address for each in named for address in each or ()}), dtype=pl.String)
    rows = table.select(column).with_row_index("row").filter(pl.col(column).is_in(wanted.implode()))
    groups = rows.group_by(column).agg(pl.col("row").cast(pl.Int64))
    return {address: each.to_numpy() for address, each in zip(groups[column], groups["row"], strict=True)}
