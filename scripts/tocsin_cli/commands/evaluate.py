"""`tocsin evaluate`: score a model on labelled flows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.detector import (
    HomeOption,
    InputsOption,
    NetworksOption,
    PluginOption,
    open_model,
)
from tocsin_cli.options.site import SiteModelOption, SiteOption, site_defaults
from tocsin_cli.options.workers import JobsOption, SchedulerOption, is_asked
from tocsin_cli.terminal.output import JsonFlag, console, print_json
from tocsin_detector.starter import STARTER
from tocsin_system.text import notify, printable

if TYPE_CHECKING:
    from tocsin_detector.evaluation.metrics import Evaluation
    from tocsin_detector.features.home_network import HomeNetwork
    from tocsin_detector.model.file import Model

app = typer.Typer()


@app.command()
def evaluate(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="Labelled logs or tables.")
    ] = None,
    model: SiteModelOption = None,
    directory: SiteOption = None,
    networks: NetworksOption = None,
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
    """Score a model on labelled flows, or on the incidents and benign pairs of many networks."""
    site = site_defaults(directory, inputs, model, home, allow_plugin)
    files = files or ([] if networks else site.logs)
    if bool(files) == bool(networks):
        raise CliError("Give either labelled files or --networks.")
    if networks and (last_quarter or inputs or scheduler):
        raise CliError("--networks reads whole captures as its index says; leave out the options for files.")
    from tocsin_detector.alerts.scoring import Scorer
    from tocsin_detector.evaluation.metrics import measure
    from tocsin_detector.features.home_network import home_network
    from tocsin_detector.parallel.evaluation import try_on
    from tocsin_detector.parallel.files import logs_of, processes_for
    from tocsin_detector.parallel.pool import open_pool

    loaded, given_home = open_model(site.model, site.plugins), home_network(home if networks else site.home)
    Scorer(loaded).check()
    if networks:
        _field_test(loaded, networks, given_home, as_json)
        return
    logs = logs_of(files, site.inputs)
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


def _field_test(model: "Model", index: Path, home: "HomeNetwork | None", as_json: bool) -> None:
    from tocsin_cli.terminal.field import show_field
    from tocsin_detector.evaluation.field import field_report, try_capture
    from tocsin_detector.evaluation.networks import read_index
    from tocsin_detector.model.file import load_model
    from tocsin_detector.starter.card import seen_by_starter

    captures = read_index(index)
    seen = seen_by_starter(captures) if model.hash == load_model(STARTER).hash else []
    document = field_report([try_capture(model, capture, capture.read(), home) for capture in captures])
    if as_json:
        print_json(
            document | {"model_hash": model.hash, "trained_on": [capture.path.name for capture in seen]}
        )
    else:
        show_field(console(), document)
    if seen:
        notify(
            f"The starter was trained on {len(seen)} of these {len(captures)} captures, so this flatters it. "
            "`tocsin simulate --networks` leaves each network out in turn."
        )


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
        + (
            f"accuracy {percent(result.accuracy)}, macro-F1 {result.macro_f1:.3f}"
            if result.has_both
            else "and no accuracy, as all are of one class."
        )
    )
    classes = table("Class", "Flows", "Precision", "Recall")
    for name, one in result.classes.items():
        classes.add_row(printable(name), f"{one.flows:,}", percent(one.precision), percent(one.recall))
    families = table("Label", "Flows", "Called an attack")
    for name, family in result.families.items():
        families.add_row(printable(name), f"{family.flows:,}", percent(family.flagged))
    out.print("", classes, "", families, sep="\n")
