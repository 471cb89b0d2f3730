"""The `--dir` option of every command that acts as a member."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_node.member import SETTINGS_FILE

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory


DirOption = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        envvar="TOCSIN_DIR",
        help=f"The member's directory. Default: this one if it holds {SETTINGS_FILE}, else ./federation.",
    ),
]


def chosen_path(path: Path | None) -> Path:
    return path or (Path() if Path(SETTINGS_FILE).exists() else Path("federation"))


def open_directory(path: Path | None) -> "Directory":
    from tocsin_node.member.directory import Directory

    return Directory(chosen_path(path))
