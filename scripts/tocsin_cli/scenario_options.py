"""The options that `demo` and `simulate` share. Light, since `--help` imports it."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

MAX_SITES = 128
MAX_SEED = 2**32 - 1
DEFAULT_ROUNDS = 12
ATTACK_NAMES = (
    "label-flip, mislabel, hide-class, sign-flip, scale, noise, free-ride, garbage, backdoor, alie, sleeper, collude, "
    "or module:Class."
)
MODEL_NAMES = "bilstm, mlp, shallow, cnn, cnn-gru, gru, autoencoder, or module:Class."


class SplitKind(StrEnum):
    FILE = "file"
    IID = "iid"
    DIRICHLET = "dirichlet"
    HOST = "host"


@dataclass(frozen=True)
class ScenarioOptions:
    data: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    sites: int | None = None
    attackers: int | None = None
    attack: str = "label-flip"
    lie: bool = False
    model: str = "bilstm"
    rounds: int = DEFAULT_ROUNDS
    seed: int = 0
    split: SplitKind | None = None
    alpha: float = 0.5
    cohort_size: int = 3
    epsilon: float | None = None

    @property
    def attacker_count(self) -> int:
        return int(not self.data) if self.attackers is None else self.attackers

    @property
    def split_kind(self) -> SplitKind:
        return self.split or (SplitKind.IID if len(self.data) == 1 else SplitKind.FILE)


DataOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--data",
        metavar="PATH...",
        help="Labelled flows. Several files are a site each; one is split among the sites. "
        "Default: synthetic traffic.",
    ),
]
TestOption = Annotated[
    list[Path] | None,
    typer.Option("--test", metavar="PATH...", help="Flows to test on. Default: each site's last quarter."),
]
SitesOption = Annotated[
    int | None,
    typer.Option(
        min=1, max=MAX_SITES, help="Sites to split the flows among, attackers included. Default: 9."
    ),
]
AttackersOption = Annotated[
    int | None,
    typer.Option(min=0, max=MAX_SITES, help="Sites that attack. Default: 1 on synthetic traffic, else 0."),
]
AttackOption = Annotated[str, typer.Option(metavar="KIND", help=ATTACK_NAMES)]
LieOption = Annotated[bool, typer.Option("--lie", help="Attackers of any kind score as colluders do.")]
ModelOption = Annotated[str, typer.Option(metavar="NAME", help=MODEL_NAMES)]
RoundsOption = Annotated[int, typer.Option(min=1, max=100_000, help="Rounds to run.")]
SeedOption = Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Fixes the split and all training.")]
SplitOption = Annotated[
    SplitKind | None,
    typer.Option(help="How flows are dealt to sites. Default: file for several files, else iid."),
]
AlphaOption = Annotated[
    float, typer.Option(min=0.01, max=1000, help="For --split dirichlet: the lower, the more sites differ.")
]
CohortSizeOption = Annotated[
    int, typer.Option(help="The smallest cohort: 3 or 4, or 1 to open every site's update alone.")
]
EpsilonOption = Annotated[
    float | None, typer.Option(help="Train with differential privacy, spending this budget over the rounds.")
]


class PathListCommand(TyperCommand):
    """Lets `--data` and `--test` take every path up to the next option, as a shell's glob gives them."""

    lists: tuple[str, ...] = ("--data", "--test")

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        flag = None
        for arg in args:
            if arg.startswith("-"):
                flag = name if (name := arg.partition("=")[0]) in self.lists else None
            elif flag and spelled[-1] != flag:
                spelled.append(flag)
            spelled.append(arg)
        return super().parse_args(ctx, spelled)
