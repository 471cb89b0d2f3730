"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.bench.setup import DEFAULT_ROUNDS, MAX_SEED, ScenarioOptions
from tocsin_cli.options import scenario as options
from tocsin_cli.terminal.output import JsonFlag, console, print_json

app = typer.Typer()


@app.command(cls=options.PathListCommand)
def demo(
    data: options.DataOption = None,
    test: options.TestOption = None,
    sites: options.SitesOption = None,
    attackers: options.AttackersOption = None,
    attack: options.AttackOption = "label-flip",
    lie: options.LieOption = False,
    model: options.ModelOption = "bilstm",
    rounds: options.RoundsOption = DEFAULT_ROUNDS,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=MAX_SEED,
            help="Fixes the split, training and noise, which then hides nothing. With --data the default is secret.",
        ),
    ] = None,
    split: options.SplitOption = None,
    alpha: options.AlphaOption = 0.5,
    cohort_size: options.CohortSizeOption = 3,
    epsilon: options.EpsilonOption = None,
    directory: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A new or empty directory. Default: ./tocsin-demo."),
    ] = None,
    aggregator: Annotated[bool, typer.Option(help="Without one, sites stand in for it.")] = True,
    keep_running: Annotated[
        bool,
        typer.Option("--keep-running", help="Serve the explorer from the start, and stay up until Ctrl-C."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a whole federation as real processes, then audit its ledger."""
    from tocsin_cli.bench.scenario import build_scenario
    from tocsin_cli.demo.run import run_demo
    from tocsin_cli.demo.stage import fresh_directory

    path = fresh_directory(directory)
    scenario = build_scenario(
        ScenarioOptions(
            data=tuple(data or ()),
            test=tuple(test or ()),
            sites=sites,
            attackers=attackers,
            attack=attack,
            lie=lie,
            model=model,
            rounds=rounds,
            seed=seed or 0,
            split=split,
            alpha=alpha,
            cohort_size=cohort_size,
            epsilon=epsilon,
        )
    )
    ok = run_demo(
        scenario.with_secret_noise() if data and seed is None else scenario,
        path,
        console(stderr=as_json),
        aggregator=aggregator,
        keep_running=keep_running,
        finish=print_json if as_json else lambda _: None,
    )
    raise typer.Exit(0 if ok else 1)
