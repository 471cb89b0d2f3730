"""The options that name a device group. Light, since `--help` imports it."""

import re
from enum import StrEnum
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_ledger.group_names import GROUP_NAME, GROUP_RULE


class Method(StrEnum):
    """How the sites of a simulated group come by their detectors."""

    GROUP = "group"
    GLOBAL = "global"
    LOCAL = "local"
    TREE = "tree"
    LOGISTIC = "logistic"
    ENSEMBLE = "ensemble"

    @property
    def is_classical(self) -> bool:
        return self in (Method.TREE, Method.LOGISTIC, Method.ENSEMBLE)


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


def checked_group(name: str) -> str:
    if not re.fullmatch(GROUP_NAME, name):
        raise CliError(f"{name!r} cannot name a group: use {GROUP_RULE}.")
    return name
