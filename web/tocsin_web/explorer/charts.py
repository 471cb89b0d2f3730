"""The geometry of line charts. Positions are percentages, so a chart fits any width and its text does not shrink."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tocsin_ledger.audit.provenance import lineage_of
from tocsin_ledger.record.types import Round
from tocsin_ledger.terms import TRUST_SCALE
from tocsin_web.explorer.index import Index

Point = tuple[int, float]

NAMED_LINES = 4
WELL_BELOW = 0.1
MOST_POINTS = 160


@dataclass(frozen=True)
class Line:
    points: str
    name: str
    last: float
    singled_out: bool
    """Whether it has its own pattern and a place in the legend."""


@dataclass(frozen=True)
class Chart:
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def loss_chart(index: Index) -> Chart | None:
    """The ledger holds changes in loss and never the loss, so the lines are running sums from zero."""
    series, standing = [], lineage_of(index.history, index.history.model)
    for kind in ("benign", "attack"):
        changes = {number: getattr(loss, kind) for number, loss in index.losses.items() if number in standing}
        if any(change is not None for change in changes.values()):
            points: list[Point] = [(0, 0.0)]
            for round_ in index.ended:
                points.append((round_.number, points[-1][1] + (changes.get(round_.number) or 0)))
            series.append((f"{kind} flows", points))
    values = [value for _, points in series for _, value in points]
    return _chart(series, _round_ticks(min(values), max(values)), len(series)) if series else None


def trust_chart(index: Index, sites: Iterable[int]) -> Chart | None:
    """Names the least trusted few, if they stand out. The rest are drawn alike."""
    ended = index.ended
    found = [(site, points) for site in sites if (points := _trust_points(ended, site))]
    found.sort(key=lambda each: each[1][-1][1])
    if not found:
        return None
    usual = found[3 * len(found) // 4][1][-1][1]
    few = len(found) <= NAMED_LINES
    named = sum(few or points[-1][1] < usual - WELL_BELOW for _, points in found[:NAMED_LINES])
    return _chart(
        [(index.history.name(site), points) for site, points in found], [0, 0.25, 0.5, 0.75, 1], named
    )


def thinned(points: Sequence[Point]) -> Sequence[Point]:
    """Keeps the ends and each stretch's extremes, so that a short fall still shows."""
    if len(points) <= MOST_POINTS:
        return points
    stride = math.ceil(2 * len(points) / MOST_POINTS)
    values = [value for _, value in points]
    kept = {0, len(points) - 1}
    for start in range(0, len(points), stride):
        stretch = values[start : start + stride]
        kept.update((start + stretch.index(min(stretch)), start + stretch.index(max(stretch))))
    return [points[place] for place in sorted(kept)]


def _trust_points(ended: list[Round], site: int) -> list[Point]:
    rounds = [r for r in ended if site < len(r.trust_after.levels)]
    if not rounds:
        return []
    first = rounds[0]
    start = (first.number - 1, first.trust_before.levels[site] / TRUST_SCALE)
    return [start, *[(r.number, r.trust_after.levels[site] / TRUST_SCALE) for r in rounds]]


def _chart(series: list[tuple[str, list[Point]]], ticks: Sequence[float], named: int) -> Chart:
    last, low, high = max(points[-1][0] for _, points in series), ticks[0], ticks[-1]

    def y(value: float) -> float:
        return 100 * (high - value) / (high - low)

    lines = [
        Line(
            " ".join(f"{100 * n / last:.1f},{y(v):.1f}" for n, v in thinned(points)),
            name,
            points[-1][1],
            place < named,
        )
        for place, (name, points) in enumerate(series)
    ]
    stride = max(1, int(_round_step(last / 7)))
    return Chart(
        lines,
        [(round(100 * number / last, 1), f"{number:,}") for number in range(0, last + 1, stride)],
        [(round(y(tick), 1), f"{tick:g}".replace("-", "\N{MINUS SIGN}")) for tick in ticks],
    )


def _round_ticks(low: float, high: float) -> list[float]:
    step = _round_step((high - low) / 5 or 0.01)
    first = math.floor(low / step)
    return [round(i * step, 10) for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
