"""`model pull` and `model unpin`: choosing the model that a site detects with."""

from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.commands.audit import FromOption
from tocsin_cli.directory_option import DirOption, open_directory
from tocsin_cli.errors import CliError
from tocsin_cli.output import JsonFlag, report

app = typer.Typer()
model = typer.Typer(help="Fetch, pin, fine-tune or export a model.", no_args_is_help=True)
app.add_typer(model, name="model")


@model.command()
def pull(
    directory: DirOption = None,
    number: Annotated[
        int | None,
        typer.Option(
            "--round", min=0, help="The model as it stood after this round. It is pinned until `unpin`."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here, and leave the site's own alone.")
    ] = None,
    earlier: FromOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch a model, checked against the hash on the ledger."""
    import tempfile

    from tocsin_aggregator.line import ModelLine
    from tocsin_cli.auditing.archives import earlier_bundles
    from tocsin_detector.model_file import save_model
    from tocsin_ledger.bundle import WithBundles
    from tocsin_node.models import pin_of, provenance_of, spec_of

    member = open_directory(directory)
    federation = member.federation(keep=4 if number is None else None, signing=False)
    history = federation.history
    record = history.model if number is None else history.first_model
    if number:
        if number not in history.rounds or history.rounds[number].ending is None:
            raise CliError(f"Round {number} has not ended.")
        record = history.rounds[number].model or history.rounds[number].parent
    with (
        tempfile.TemporaryDirectory() as scratch,
        earlier_bundles(member, earlier or (), needed=False) as bundles,
    ):
        line = ModelLine(federation, Path(scratch, "weights.bin"), WithBundles(federation.ipfs, bundles))
        weights = line.weights(record)
    path, pinned = out or member.model_file, out is None and number is not None
    if pinned:
        pin_of(path).write_text(f"{number}\n")
    elif out is None:
        pin_of(path).unlink(missing_ok=True)
    save_model(path, spec_of(history.charter), weights, provenance_of(history, record))
    report(
        as_json,
        {"path": str(path), "round": record.round, "model_hash": record.hash.hex(), "pinned": pinned},
        f"Wrote round {record.round}'s model, {record.hash.hex()}, to {path}.",
        *(["The node leaves it there until `tocsin model unpin`."] if pinned else []),
    )


@model.command()
def unpin(directory: DirOption = None, as_json: JsonFlag = False) -> None:
    """Let the node adopt new models again."""
    from tocsin_node.models import pin_of

    pin_of(open_directory(directory).model_file).unlink(missing_ok=True)
    report(
        as_json, {"pinned": False}, "The node adopts each new model that is no worse on this site's flows."
    )
