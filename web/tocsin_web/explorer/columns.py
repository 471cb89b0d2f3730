"""Gives each cell of a table its column's name, so that a narrow page can stack the cells and lose none."""

import re
from collections.abc import Sequence
from itertools import count

from markupsafe import Markup, escape

_CELL = re.compile(r'<tr\b|<t[hd]\b(?: colspan="(\d+)")?')


def labelled(rows: Markup, headings: Sequence[str]) -> Markup:
    """`rows` is escaped already, so every tag in it is a template's own."""
    labels, columns = [f' data-label="{escape(heading.lstrip("#"))}"' for heading in headings], count()

    def label(found: re.Match[str]) -> str:
        nonlocal columns
        if found[0] == "<tr":
            columns = count()
            return found[0]
        column, *_ = (next(columns) for _ in range(max(int(found[1] or 1), 1)))
        return found[0] + "".join(labels[column : column + 1])

    return Markup(_CELL.sub(label, str(escape(rows))))
