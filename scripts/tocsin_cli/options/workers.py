"""The options that say where work runs. Light, since `--help` imports it."""

from typing import Annotated

import typer

SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask cluster of your own, such as tcp://127.0.0.1:8786."
    ),
]
JobsOption = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        min=1,
        max=1024,
        metavar="N",
        help="Local cores to use. Default: all, for large sweeps and evaluations.",
    ),
]


def is_asked(scheduler: str | None, jobs: int | None) -> bool:
    """Whether the user wants the work done outside this process."""
    return scheduler is not None or (jobs or 1) > 1
