"""The options of `simulate` that take several values. Light, since `--help` imports it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from tocsin_cli.bench.setup import MAX_SEED, NO_ATTACK, ScenarioOptions, SplitKind
from tocsin_cli.errors import CliError
from tocsin_cli.options.scenario import ATTACK_NAMES, MODEL_NAMES, PathListCommand

MOST_RUNS = 100_000

AttacksOption = Annotated[
    list[str] | None,
    typer.Option("--attack", metavar="KIND...", help=f"{NO_ATTACK}, {ATTACK_NAMES} Default: label-flip."),
]
DefencesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--defence",
        metavar="KIND...",
        help="tocsin, the default; fedavg; median, trimmed-mean, krum or fltrust, which must see single updates; "
        "the references local and pooled; or module:Class.",
    ),
]
ModelsOption = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME...", help=f"{MODEL_NAMES} Default: bilstm.")
]
SeedsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--seed", metavar="S...", help="Fixes the split and all training; 1-5 is a range. Default: 0."
    ),
]


class SweepCommand(PathListCommand):
    lists = (*PathListCommand.lists, "--attack", "--defence", "--model", "--seed")


def names(given: Sequence[str] | None, default: str) -> list[str]:
    """Each once, whether they came apart or with commas."""
    return list(dict.fromkeys(name.strip() for name in ",".join(given or [default]).split(",")))


def seeds(given: Sequence[str] | None) -> list[int]:
    found: dict[int, None] = {}
    for text in names(given, "0"):
        match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", text)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span or span[-1] > MAX_SEED:
            raise CliError(f"--seed takes numbers from 0 to {MAX_SEED}, or ranges such as 1-5, not {text!r}.")
        check_size(len(found) + len(span))
        found |= dict.fromkeys(span)
    return list(found)


def check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise CliError(f"A sweep takes at most {MOST_RUNS:,} runs, not {runs:,}.")


def setups(shared: ScenarioOptions, models: Sequence[str], attacks: Sequence[str]) -> list[ScenarioOptions]:
    if len(attacks) > 1 and not shared.attacker_count:
        raise CliError("With no attacker, every --attack gives the same run; add --attackers N.")
    return [_under(replace(shared, model=model), attack) for model in models for attack in attacks]


def _under(options: ScenarioOptions, attack: str) -> ScenarioOptions:
    if attack != NO_ATTACK:
        return replace(options, attack=attack)
    if options.sites and options.data and options.split_kind == SplitKind.FILE:
        # These attackers are further sites, which leave with the attack.
        options = replace(options, sites=options.sites - options.attacker_count)
    return replace(options, attackers=0, lie=False)
