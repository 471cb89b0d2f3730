"""Where the marks of the console's plots go, in percent of the plot, so that one drawing fits every width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tocsin_detector.alerts.alert import Activity
from tocsin_detector.casebook.reading import AlertCase
from tocsin_node.scorecard.card import MODELS, RoundCard

_DAY, _LAST_SECOND = 86_400, 253_402_300_799
_TICKS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, _DAY)
_MOST_TICKS = 5
_NARROWEST = 0.8

Tick = tuple[float, str]


def clock(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_SECOND), UTC).strftime(form)


@dataclass(frozen=True)
class TimeAxis:
    first: float
    last: float

    def place(self, moment: float) -> float:
        return round(100 * (moment - self.first) / max(self.last - self.first, 1), 2)

    def bar(self, start: float, end: float) -> tuple[float, float]:
        """Its left edge and width. An instant stays visible."""
        width = max(self.place(end) - self.place(start), _NARROWEST)
        return min(max(self.place(start), 0), 100 - width), round(width, 2)

    @property
    def ticks(self) -> list[Tick]:
        least = max(self.last - self.first, 1) / _MOST_TICKS
        step = next((step for step in _TICKS if step >= least), math.ceil(least / _DAY) * _DAY)
        form = (
            "%H:%M:%S" if step < 60 else "%H:%M" if step < _DAY else "%d %b" if step < 60 * _DAY else "%b %Y"
        )
        moments = range(math.ceil(self.first / step) * step, int(self.last) + 1, step)
        return [(self.place(at), clock(at, form if at % _DAY or step >= _DAY else "%d %b")) for at in moments]


def timeline(cases: Sequence[AlertCase]) -> TimeAxis:
    return TimeAxis(min(case.first for case in cases), max(case.last for case in cases))


@dataclass(frozen=True)
class FlowPlot:
    axis: TimeAxis
    levels: list[Tick]
    width: float
    bars: list[tuple[float, float, float, int]]
    """Each one's left edge, height, moment and count."""


def flows_over_time(activity: Activity) -> FlowPlot:
    axis = TimeAxis(activity.start, activity.start + activity.step * len(activity.flows))
    top = _round_above(max(activity.flows))
    moments = [(activity.start + n * activity.step, count) for n, count in enumerate(activity.flows) if count]
    bars = [
        (axis.place(moment), max(round(100 * count / top, 2), 1), moment, count) for moment, count in moments
    ]
    levels = [
        (100 - 100 * level / top, f"{level:,.0f}") for level in (0, top / 2, top) if level == int(level)
    ]
    return FlowPlot(axis, levels, round(min(85 / len(activity.flows), 12), 2), bars)


@dataclass(frozen=True)
class RoundPlot:
    ticks: list[Tick]
    levels: list[Tick]
    lines: dict[str, str]
    """Each model's points, the model in use last so that it lies on top."""


def by_round(cards: Sequence[RoundCard], figure: str, whole: str | None = None) -> RoundPlot | None:
    """With `whole`, the figure is a share of the card's field of that name. None if there is no line to draw."""
    series = {
        name: [
            (card.round, 100 * value / getattr(card, whole) if whole else value)
            for card in cards
            if name in card.models and (value := getattr(card.models[name], figure)) is not None
        ]
        for name in reversed(MODELS)
    }
    if not (series := {name: points for name, points in series.items() if len(points) > 1}):
        return None
    top = 100 if whole else _round_above(max(value for points in series.values() for _, value in points))
    axis = TimeAxis(first := cards[0].round, last := cards[-1].round)
    numbers = range(first, last + 1, math.ceil((last - first + 1) / _MOST_TICKS))
    return RoundPlot(
        [(axis.place(number), str(number)) for number in numbers],
        [(100 - 100 * level / top, f"{level:,g}{'%' * bool(whole)}") for level in (0, top / 2, top)],
        {
            name: " ".join(f"{axis.place(number)},{100 - 100 * value / top:.1f}" for number, value in points)
            for name, points in series.items()
        },
    )


def _round_above(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(max(value, 1)))
    return next(unit * times for times in (1, 2, 4, 6, 8, 10) if unit * times >= value)
