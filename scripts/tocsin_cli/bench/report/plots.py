"""A report's pictures: where each defence ends under each attack, and how it gets there."""

from collections.abc import Sequence
from itertools import cycle, groupby
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tocsin_cli.bench.report.summary import Group
from tocsin_system.text import printable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MARKERS = "osD^vPX*"
_TITLES = ("Attacks missed", "False alarms")

Styles = dict[str, tuple[str, str]]


def plot(groups: Sequence[Group], directory: Path) -> list[Path]:
    """Two pictures for each set-up, numbered in the table's order."""
    defences = sorted({group.defence for group in groups}, key=lambda name: (name != "tocsin", name))
    styles = dict(zip(defences, cycle(zip(_COLOURS, _MARKERS, strict=True)), strict=False))
    paths = []
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        for number, (setup, members) in enumerate(groupby(groups, key=lambda group: group.setup), 1):
            section = list(members)
            for name, draw in (("results", _results), ("rounds", _rounds)):
                figure = draw(section, styles)
                figure.suptitle(printable(setup))
                handles = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
                shown = [defence for defence in defences if defence in handles]
                labels = [f" {printable(defence)}" for defence in shown]
                figure.legend(
                    [handles[d] for d in shown], labels, loc="outside lower center", ncols=8, frameon=False
                )
                paths.append(directory / f"{name}-{number}.png")
                figure.savefig(paths[-1], dpi=110)
    return paths


def _errors(group: Group) -> np.ndarray:
    """Misses and false alarms in percent, as (seed, which of the two, round)."""
    rates = np.array([(run.recall_by_round, run.false_alarms_by_round) for run in group.runs], float)
    rates[:, 0] = 1 - rates[:, 0]
    rates *= 100
    return rates


def _results(groups: Sequence[Group], styles: Styles) -> Figure:
    """A mark for each mean, and a line from the best seed to the worst."""
    attacks, defences = list(dict.fromkeys(group.attack for group in groups)), list(styles)
    figure = Figure(figsize=(10, 1.8 + 0.55 * len(attacks)), layout="constrained")
    for which, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        for group in groups:
            colour, marker = styles[group.defence]
            ends = _errors(group)[:, which, -1]
            place = attacks.index(group.attack) + 0.8 * (
                (defences.index(group.defence) + 0.5) / len(defences) - 0.5
            )
            axes.hlines(place, ends.min(), ends.max(), color=colour, linewidth=1)
            axes.plot(
                ends.mean(), place, marker, color=colour, label=group.defence, markersize=5, clip_on=False
            )
        for row in range(0, len(attacks), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
        axes.set_xscale("symlog", linthresh=0.1)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}%"))
        axes.set(title=_TITLES[which], xlim=(0, 100), ylim=(len(attacks) - 0.5, -0.5))
        axes.set_yticks(range(len(attacks)), list(map(printable, attacks)))
    return figure


def _rounds(groups: Sequence[Group], styles: Styles) -> Figure:
    attacks = list(dict.fromkeys(group.attack for group in groups))
    columns = min(4, len(attacks))
    rows = -(-len(attacks) // columns)
    figure = Figure(figsize=(max(7, 3 * columns), 1.2 + 2.2 * rows), layout="constrained")
    panels: list[Axes] = [figure.add_subplot(rows, columns, place + 1) for place in range(len(attacks))]
    for group in groups:
        axes, errors = panels[attacks.index(group.attack)], _errors(group).sum(axis=1).mean(axis=0)
        colour, marker = styles[group.defence]
        axes.plot(
            range(1, len(errors) + 1),
            errors,
            color=colour,
            marker=marker,
            markevery=6,
            markersize=4,
            label=group.defence,
        )
        axes.set_yscale("symlog", linthresh=0.1)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}%"))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
        axes.set(title=printable(group.attack), ylim=(0, 200), xlabel="Round")
    figure.supylabel("Attacks missed + false alarms", fontsize="medium")
    return figure
