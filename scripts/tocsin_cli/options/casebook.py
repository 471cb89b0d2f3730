"""Where alerts and verdicts are kept."""

from pathlib import Path
from typing import Annotated

import typer

CasebookOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The SQLite file of alerts and verdicts. Default: the site's, else in your state directory.",
    ),
]


def trial_folder() -> Path:
    """Outside a member's directory, each set of logs has a casebook here."""
    from platformdirs import user_state_path

    return user_state_path("tocsin") / "casebooks"
