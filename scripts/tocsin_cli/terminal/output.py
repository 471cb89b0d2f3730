"""How commands report: one JSON document with `--json`, otherwise text for people."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_system.text import printable

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), flush=True)


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup, so that names from logs and members stay text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def report(as_json: bool, document: object, *lines: str) -> None:
    if as_json:
        print_json(document)
    else:
        print("\n".join(map(printable, lines)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
