"""Options shared by the commands that run a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tocsin_detector.home import HomeNetwork
    from tocsin_detector.model_file import Model

ModelOption = Annotated[Path, typer.Option("--model", "-m", metavar="FILE", help="A model.safetensors file.")]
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


def home_network(ranges: list[str] | None) -> "HomeNetwork | None":
    from tocsin_detector.home import HomeNetwork

    return HomeNetwork.parse(",".join(ranges).split(",")) if ranges else None


def open_model(path: Path, plugins: list[str] | None) -> "Model":
    from tocsin_detector.model_file import load_model

    model = load_model(path)
    # Imported last, so that a wrong path is reported without waiting for torch.
    from tocsin_detector.architectures import allow_plugins

    allow_plugins(plugins or ())
    return model
