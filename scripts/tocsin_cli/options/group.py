"""The options that name a device group. Light, since `--help` imports it."""

from typing import Annotated

import typer

from tocsin_cli.bench.setup import Method

GroupOption = Annotated[
    str | None, typer.Option("--group", metavar="NAME", help="One of the admin's device groups.")
]
GroupRulesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--group",
        metavar="NAME=PATTERN",
        help="Repeat to give each group of sites, matched by name, a model line of its own.",
    ),
]
MethodOption = Annotated[
    list[Method] | None,
    typer.Option(
        "--method",
        help="With --group, repeat to compare: a line for each group (the default), one for all, each site "
        "alone, or FedGroup's scikit-learn models.",
    ),
]
