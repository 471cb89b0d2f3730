"""`node run` and `aggregator run`."""

import os
import sys

import typer

from tocsin_cli.directory_option import DirOption, open_directory

app = typer.Typer()
node = typer.Typer(help="A site's long-running process.", no_args_is_help=True)
aggregator = typer.Typer(help="The aggregator's long-running process.", no_args_is_help=True)
app.add_typer(node, name="node")
app.add_typer(aggregator, name="aggregator")


@node.command("run")
def run_node(directory: DirOption = None) -> None:
    """Train, seal, score and keep the site's model current, until stopped."""
    from tocsin_cli import running

    running.run_node(open_directory(directory))
    _exit_now()


@aggregator.command("run")
def run_aggregator(directory: DirOption = None) -> None:
    """Open cohort sums and move rounds on, until stopped."""
    from tocsin_cli import running

    running.run_aggregator(open_directory(directory))
    _exit_now()


def _exit_now() -> None:
    """All state is on disk. Unloading torch takes a second, and a thread may be waiting on a blob for longer."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
