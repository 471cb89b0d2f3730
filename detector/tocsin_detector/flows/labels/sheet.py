"""Reads the small CSV files in which people write labels. Any mistake in one is an error."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.families import family
from tocsin_detector.flows.labels.slips import likely_meant
from tocsin_detector.flows.parsing.cells import decode, key
from tocsin_detector.flows.parsing.diagnosis import explain_unreadable
from tocsin_detector.flows.parsing.layout import SEPARATORS, split_fields

MAX_BYTES = 16 << 20
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_CONDITION = re.compile(
    r"(?i)(?<![a-z])(ips?|addr(ess)?|host|net(work)?|subnet|cidr|src|dst|source|dest(ination)?|target|[sd]?ports?"
    r"|time|date|day|from|to|until|begin|stop)(?![a-z])|^(src|dst)"
)


def read_sheet(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    notify: Callable[[str], None] | None = None,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row by column, with its place for messages. Lines that start with # are comments."""
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if explanation := "is larger than 16 MB" if len(data) > MAX_BYTES else explain_unreadable(data):
        raise FlowError(f"{path} {explanation}.")
    columns = {key(name): name for name in (*required, *optional, *_REMARKS)}
    names: list[str] = []
    separator = ","
    for number, line in enumerate(decode(data).removeprefix("\ufeff").split("\n"), 1):
        line = line.rstrip("\r")
        if not line.strip(SEPARATORS + ' "') or line.lstrip(' "').startswith(("#", "sep=")):
            continue
        place = f"{path}, line {number}"
        if not names:
            separator = max(SEPARATORS, key=line.count)
        cells = split_fields(line, separator, quoted=True)
        if cells is None:
            raise FlowError(f"{place}: a quotation mark is not closed.")
        cells = [cell.strip() for cell in cells]
        if not names:
            names = [columns.get(key(cell), cell) for cell in cells]
            others = [name for name in names if name and name not in columns.values()]
            _check_header(place, [name for name in names if name], others, required, optional)
            if notify and others:
                notify(f"{path} has columns that take no part in labelling: {', '.join(others)[:200]}.")
        elif any(cell for name, cell in zip([*names, *[""] * len(cells)], cells, strict=False) if not name):
            raise FlowError(f"{place}: there is a value in a column that has no name.")
        elif [key(cell) for cell in cells] != [key(name) for name in names]:
            yield place, dict.fromkeys(columns.values(), "") | dict(zip(names, cells, strict=False))


def sheet_label(place: str, word: str) -> str | None:
    if not word:
        raise FlowError(f"{place}: the label is empty; write benign, attack, a family, or unlabelled.")
    label = family(word)
    if label and (meant := likely_meant(label)):
        raise FlowError(f"{place}: '{word}' would name an attack; did you mean '{meant}'?")
    return label


def _check_header(
    place: str, names: Sequence[str], others: Sequence[str], required: Sequence[str], optional: Sequence[str]
) -> None:
    """Other columns are remarks. But to pass over one that was meant as a condition would widen every row."""
    absent = [name for name in optional if name not in names]
    meant = absent and any(
        _CONDITION.search(name) or difflib.get_close_matches(name.lower(), absent, cutoff=0.7)
        for name in others
    )
    if meant or len(set(names)) < len(names) or not set(required) <= set(names):
        raise FlowError(
            f"{place}: the header must name {' and '.join(required)}, and may name {', '.join([*optional, 'note'])}, "
            f"each once; it has {', '.join(names)[:200]}."
        )
