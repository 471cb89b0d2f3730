"""`tocsin evaluate`: score a model on labelled flows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.options.detector import (
    HomeOption,
    InputsOption,
    ModelOption,
    PluginOption,
    input_settings,
    open_model,
)
from tocsin_cli.options.workers import JobsOption, SchedulerOption, is_asked
from tocsin_cli.terminal.output import JsonFlag, console, print_json
from tocsin_system.text import notify, printable

if TYPE_CHECKING:
    from tocsin_detector.evaluation.metrics import Evaluation

app = typer.Typer()


@app.command()
def evaluate(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Labelled logs or tables.")],
    model: ModelOption,
    last_quarter: Annotated[
        bool,
        typer.Option("--last-quarter", help="Score only the quarter of each file that is kept for tests."),
    ] = False,
    home: HomeOption = None,
    inputs: InputsOption = None,
    allow_plugin: PluginOption = None,
    scheduler: SchedulerOption = None,
    jobs: JobsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on labelled flows."""
    from tocsin_detector.alerts.scoring import Scorer
    from tocsin_detector.evaluation.metrics import measure
    from tocsin_detector.features.home_network import home_network
    from tocsin_detector.parallel.evaluation import try_on
    from tocsin_detector.parallel.files import logs_of, processes_for
    from tocsin_detector.parallel.pool import open_pool

    loaded, given_home = open_model(model, allow_plugin), home_network(home)
    Scorer(loaded).check()
    logs = logs_of(files, input_settings(inputs))
    worthwhile = processes_for(logs, asked=is_asked(scheduler, jobs))
    with open_pool(scheduler, jobs, worthwhile=worthwhile) as pool:
        outcomes, unlabelled, tally = try_on(pool, logs, loaded, given_home, last_quarter=last_quarter)
    for problem in tally.describe_problems():
        notify(f"Not read: {problem}.")
    result, skipped = measure(loaded.spec.classes, outcomes), tally.problems.total()
    if as_json:
        print_json(
            {**result.to_json(), "unlabelled": unlabelled, "skipped": skipped, "model_hash": loaded.hash}
        )
    else:
        _show(result, unlabelled, skipped)


def _show(result: "Evaluation", unlabelled: int, skipped: int) -> None:
    from rich.table import Column, Table

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.2%}"

    def table(first: str, *others: str) -> Table:
        return Table(first, *(Column(name, justify="right") for name in others), box=None, pad_edge=False)

    out = console()
    out.print(f"{result.flows:,} labelled flows scored; {unlabelled:,} unlabelled, {skipped:,} skipped.")
    out.print(
        f"Recall {percent(result.recall)}, false alarms {percent(result.false_alarm_rate)}, "
        f"accuracy {percent(result.accuracy)}, macro-F1 {result.macro_f1:.3f}"
    )
    classes = table("Class", "Flows", "Precision", "Recall")
    for name, one in result.classes.items():
        classes.add_row(printable(name), f"{one.flows:,}", percent(one.precision), percent(one.recall))
    families = table("Label", "Flows", "Called an attack")
    for name, family in result.families.items():
        families.add_row(printable(name), f"{family.flows:,}", percent(family.flagged))
    out.print("", classes, "", families, sep="\n")
