"""`node run` and `aggregator run`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tocsin_cli.options.directory import DirOption, open_directory

if TYPE_CHECKING:
    from threading import Event

    from tocsin_node.member.directory import Directory

app = typer.Typer()
node = typer.Typer(help="A site's long-running process.", no_args_is_help=True)
aggregator = typer.Typer(help="The aggregator's long-running process.", no_args_is_help=True)
app.add_typer(node, name="node")
app.add_typer(aggregator, name="aggregator")


@node.command("run")
def run_node(directory: DirOption = None) -> None:
    """Train, seal, score and keep the site's model current, until stopped."""
    from tocsin_node import process

    process.run_node(*_start(directory))
    _exit_now()


@aggregator.command("run")
def run_aggregator(directory: DirOption = None) -> None:
    """Open cohort sums and move rounds on, until stopped."""
    from tocsin_node import process

    process.run_aggregator(*_start(directory))
    _exit_now()


def _start(path: Path | None) -> tuple["Directory", "Event"]:
    from tocsin_cli.terminal.process import start_logging, stop_on_signal

    directory = open_directory(path)
    start_logging()
    return directory, stop_on_signal()


def _exit_now() -> None:
    """All state is on disk. Unloading torch takes a second, and a thread may be waiting on a blob for longer."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
