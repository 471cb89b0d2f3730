"""Options shared by the commands that run a model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_system.text import notify

if TYPE_CHECKING:
    from tocsin_detector.flows import Flows, InputSettings
    from tocsin_detector.model.file import Model

ModelOption = Annotated[Path, typer.Option("--model", "-m", metavar="FILE", help="A model.safetensors file.")]
NetworksOption = Annotated[
    Path | None,
    typer.Option(
        "--networks", metavar="INDEX", help="Run the field test on the captures that this file lists."
    ),
]
HomeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--home",
        metavar="CIDR",
        help="A range of your own addresses; repeat it or use commas. Inferred from the flows if not given.",
    ),
]
PluginOption = Annotated[
    list[str] | None,
    typer.Option("--allow-plugin", metavar="MODULE:CLASS", help="Let the model import this architecture."),
]
InputsOption = Annotated[
    Path | None,
    typer.Option(
        "--inputs",
        metavar="FILE",
        help="TOML with label sources or a column mapping, such as a site's settings.",
    ),
]


def input_settings(path: Path | None) -> "InputSettings":
    from tocsin_detector.flows import InputSettings, load_input_settings

    return load_input_settings(path) if path else InputSettings()


def read_batches(files: list[Path], settings: "InputSettings") -> Iterator["Flows"]:
    """Says what was skipped once the last batch has been taken."""
    from tocsin_detector.flows import iter_flows
    from tocsin_detector.flows.batch import Tally

    tally = Tally()
    for flows in iter_flows(files, settings, notify):
        tally.add(flows.tally)
        yield flows
    for problem in tally.describe_problems():
        notify(f"Not read: {problem}.")


def open_model(path: Path, plugins: list[str] | None) -> "Model":
    from tocsin_detector.architectures import allow_plugins
    from tocsin_detector.model.file import load_model

    allow_plugins(plugins or ())
    return load_model(path)
