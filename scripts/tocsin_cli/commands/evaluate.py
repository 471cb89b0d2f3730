"""`tocsin evaluate`: score a model on labelled flows."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.detector_options import (
    HomeOption,
    InputsOption,
    ModelOption,
    PluginOption,
    home_network,
    open_model,
    read_batches,
)
from tocsin_cli.output import JsonFlag, console, print_json, printable

if TYPE_CHECKING:
    from tocsin_detector.evaluation import Evaluation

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
    as_json: JsonFlag = False,
) -> None:
    """Score a model on labelled flows."""
    from tocsin_detector import evaluation
    from tocsin_detector.flows.batch import concatenate
    from tocsin_detector.samples import Samples, labelled_samples

    loaded = open_model(model, allow_plugin)
    parts, unlabelled, skipped = [], 0, 0
    # Each file has its own hosts and its own last quarter.
    for _, batches in groupby(read_batches(files, inputs), key=lambda batch: batch.source):
        flows = concatenate(list(batches))
        samples = labelled_samples(loaded.spec, flows, home_network(home))
        parts.append(samples.split().test if last_quarter else samples)
        unlabelled, skipped = unlabelled + flows.unlabelled, skipped + flows.skipped
    result = evaluation.evaluate(loaded.spec, loaded.weights, Samples.concatenate(parts))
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
