"""`tocsin data`: public traffic to train on."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.terminal.output import JsonFlag, console, print_json
from tocsin_system.text import printable

app = typer.Typer()
data = typer.Typer(help="Download public traffic to train on.", no_args_is_help=True)
app.add_typer(data, name="data")


class Name(StrEnum):
    NSL_KDD = "nsl-kdd"
    IOT_23 = "iot-23"


@data.command()
def fetch(
    name: Annotated[Name, typer.Argument(help="The data set.")],
    directory: Annotated[Path, typer.Option("--dir", help="The files go in DIR/NAME.")] = Path("data"),
    mirror: Annotated[
        str | None,
        typer.Option(
            envvar="TOCSIN_DATA_MIRROR", metavar="URL", help="Fetch each file from URL/FILE instead."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Download a public data set and check each file's SHA-256."""
    from rich.progress import BarColumn, DownloadColumn, Progress

    from tocsin_detector.data import public

    dataset, folder = public.DATASETS[name], directory / name
    errors = console(stderr=True)
    files = []
    columns = (name, BarColumn(), DownloadColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as progress:
        advance = partial(progress.advance, progress.add_task(name, total=sum(f.size for f in dataset.files)))
        for file in dataset.files:
            downloaded = public.fetch(file, folder, mirror, advance)
            path = str(folder / file.name)
            files.append({"path": path, "bytes": file.size, "sha256": file.sha256, "downloaded": downloaded})
    if as_json:
        print_json({"name": name, "credit": dataset.credit, "terms": dataset.terms, "files": files})
        return
    for entry in files:
        state = "downloaded" if entry["downloaded"] else "already here"
        print(printable(f"{entry['path']}: {entry['bytes']:,} bytes, {state}, SHA-256 checked"))
    print(f"\nCredit: {dataset.credit}\nTerms: {dataset.terms}")
