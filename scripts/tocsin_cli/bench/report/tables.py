"""A report's table, as Markdown, LaTeX and rows for a CSV file."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from tocsin_cli.bench.report.records import Row
from tocsin_cli.bench.report.summary import Estimate, Group
from tocsin_system.text import printable

_HEADINGS = (
    *("Attack", "Defence", "Seeds", "Recall %", "False alarms %", "Worst seed %", "Accuracy %"),
    *("Attackers out in 10 rounds", "Honest out at the end", "Trigger passes %", "Worst cosine"),
    *("Recall lately %", "False alarms lately %"),
)
_MEASURES = (
    *("recall", "false_alarm_rate", "accuracy", "macro_f1", "backdoor_success", "curious_cosine", "commits"),
    *(f"{model}_lately.{rate}" for model in ("shared", "in_use") for rate in ("recall", "false_alarm_rate")),
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}


def markdown(groups: Sequence[Group]) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&!#]", r"\\\g<0>", printable(cell))

    sections = []
    for setup, rows in _sections(groups):
        lines = [
            map(text, _HEADINGS),
            ["---"] * 2 + ["--:"] * (len(_HEADINGS) - 2),
            *(map(text, r) for r in rows),
        ]
        sections.append(f"### {text(setup)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines))
    return "\n".join(sections)


def latex(groups: Sequence[Group]) -> str:
    """Needs the booktabs package."""

    def text(cell: str) -> str:
        return re.sub(r"[\\~^±&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), printable(cell))

    def line(cells: Sequence[str]) -> str:
        # The braces keep a leading bracket or star from being read as an argument of the line break before.
        return "{}" + " & ".join(map(text, cells)) + r" \\"

    lines = []
    for setup, rows in _sections(groups):
        lines += [r"\begin{table*}", rf"\caption{{{text(setup)}}}", r"\centering\scriptsize"]
        lines += [
            rf"\begin{{tabular}}{{ll{'r' * (len(_HEADINGS) - 2)}}}",
            r"\toprule",
            line(_HEADINGS),
            r"\midrule",
        ]
        lines += [*map(line, rows), r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""]
    return "\n".join(lines)


def numbers(group: Group) -> Row:
    row: dict[str, str | float | None] = {
        "setup": group.setup,
        "attack": group.attack,
        "defence": group.defence,
    }
    row["seeds"] = len(group.runs)
    for measure in _MEASURES:
        found = group.of(measure)
        row[measure] = found.mean if found else None
        row[f"{measure}_margin"] = found.margin if found else None
        row[f"{measure}_highest"] = found.highest if found else None
    row["attackers_caught"], row["attackers"] = group.caught
    row["honest_excluded"], row["honest"] = group.wronged
    return row


def _sections(groups: Sequence[Group]) -> Iterator[tuple[str, list[list[str]]]]:
    for setup, members in groupby(groups, key=lambda group: group.setup):
        yield setup, [_cells(group) for group in members]


def _cells(group: Group) -> list[str]:
    alarms, cosine = group.of("false_alarm_rate"), group.of("curious_cosine")
    return [
        *(group.attack, group.defence, str(len(group.runs)), _percent(group.of("recall")), _percent(alarms)),
        f"{100 * alarms.highest:.2f}" if alarms else "",
        _percent(group.of("accuracy")),
        *(f"{part}/{whole}" if whole else "" for part, whole in (group.caught, group.wronged)),
        _percent(group.of("backdoor_success"), digits=0),
        f"{cosine.highest:.2f}" if cosine else "",
        *(_percent(group.of(f"shared_lately.{rate}")) for rate in ("recall", "false_alarm_rate")),
    ]


def _percent(value: Estimate | None, digits: int = 2) -> str:
    if value is None:
        return ""
    margin = "" if value.margin is None else f" ± {100 * value.margin:.{digits}f}"
    return f"{100 * value.mean:.{digits}f}{margin}"
