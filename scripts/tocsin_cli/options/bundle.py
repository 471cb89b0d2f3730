"""The arguments that name a bundle."""

from pathlib import Path
from typing import Annotated

import typer

BundleArgument = Annotated[Path, typer.Argument(metavar="BUNDLE", show_default=False)]
BundleOrLive = Annotated[
    Path | None, typer.Argument(metavar="[BUNDLE]", help="Without one, the live federation of --dir.")
]
FromOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--from",
        metavar="BUNDLE",
        help="An earlier bundle to take pruned blobs from. Those given to `prune` are found without it.",
    ),
]
