"""`tocsin detect`: flows in, alerts out."""

import hashlib
import os
import signal
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options import outputs
from tocsin_cli.options.detector import (
    HomeOption,
    InputsOption,
    PluginOption,
    open_model,
)
from tocsin_cli.options.site import SiteModelOption, SiteOption, site_defaults
from tocsin_cli.options.workers import JobsOption, SchedulerOption, is_asked
from tocsin_system.text import notify

if TYPE_CHECKING:
    from tocsin_detector.flows import InputSettings
    from tocsin_detector.live.runner import Runner

app = typer.Typer()


class FormatChoice(StrEnum):
    EVE = "eve"
    CEF = "cef"
    IDMEF = "idmef"
    CSV = "csv"


def _file(help: str, *names: str) -> object:
    return typer.Option(*names, metavar="FILE", help=help)


@app.command()
def detect(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="Logs, captures, tables or directories; - is standard input."),
    ] = None,
    model: SiteModelOption = None,
    directory: SiteOption = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep reading as text logs grow and rotate.")
    ] = False,
    interface: Annotated[
        str | None, typer.Option(metavar="NAME", help="Capture from this interface instead of reading files.")
    ] = None,
    alert_format: Annotated[
        FormatChoice | None, typer.Option("--format", help="Default: eve, or cef with --syslog.")
    ] = None,
    output: Annotated[
        Path | None, _file("Append alerts here instead of printing them.", "--output", "-o")
    ] = None,
    syslog: Annotated[
        str | None, typer.Option(metavar="URL", help="Send alerts to udp://HOST:PORT or tcp://HOST:PORT.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Flag scores above this. Default: calibrated, else 0.")
    ] = None,
    calibration: Annotated[Path | None, _file("From `tocsin calibrate`. Default: beside the model.")] = None,
    suppress: Annotated[Path | None, _file("TOML with rules for flows that should raise no alert.")] = None,
    watchlist: Annotated[Path | None, _file("A site's watchlist.json: alert on its addresses too.")] = None,
    state: Annotated[
        Path | None, _file("Where --follow keeps its place. Default: your state directory.")
    ] = None,
    archive: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="For --follow: where the sensor moves rotated logs, if elsewhere."),
    ] = None,
    home: HomeOption = None,
    inputs: InputsOption = None,
    allow_plugin: PluginOption = None,
    scheduler: SchedulerOption = None,
    jobs: JobsOption = None,
) -> None:
    """Raise grouped, explained alerts on flows, one to a line."""
    site = site_defaults(directory, inputs, model, home, allow_plugin)
    files = files or ([] if interface else site.logs)
    piped = Path("-") in files
    if bool(files) == bool(interface):
        raise CliError("Give either files to read (- for standard input) or --interface.")
    if output and syslog:
        raise CliError("Give either --output or --syslog.")
    if follow and (piped or interface):
        raise CliError("--follow is for files; standard input and an interface are read live anyway.")
    if (follow or piped or interface) and is_asked(scheduler, jobs):
        raise CliError("--scheduler and --jobs are for files that are complete, not for live input.")
    if (state or archive) and not follow:
        raise CliError("--state and --archive need --follow.")
    format_name = alert_format or ("cef" if syslog else "eve")
    outputs.check_output(output, outputs.ALERTS[format_name], files)
    outputs.check_output(state, outputs.FOLLOW_STATE)
    if output and state and output.resolve() == state.resolve():
        raise CliError("--output and --state need a file each.")
    from tocsin_detector.features.home_network import home_network

    settings, given_home = site.unlabelled(), home_network(site.home)
    open_model(site.model, site.plugins)

    from tocsin_detector.alerts import formats, sinks
    from tocsin_detector.flows import iter_flows, iter_interface
    from tocsin_detector.live.flow_reader import telling_reader
    from tocsin_detector.live.follower import LogFollower
    from tocsin_detector.live.reloader import Reloader
    from tocsin_detector.live.runner import Runner
    from tocsin_detector.live.state import StateFile

    reloader = Reloader(site.policy(calibration, suppress, watchlist), threshold, given_home, notify)
    chosen = formats.FORMATS[format_name]
    sink: sinks.Sink = sinks.StandardOutput(chosen.header)
    if syslog:
        sink = sinks.Syslog(syslog)
    elif output:
        sink = sinks.AlertFile(output, chosen.header)
    runner = Runner(reloader.stream, chosen, sink, reloader, notify)
    live = follow or piped or bool(interface)
    if live:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(runner, "stopping", True))
    try:
        if follow:
            with closing(StateFile(state or _default_state(files, syslog or output))) as journal:
                runner.follow(
                    journal,
                    lambda place: LogFollower(
                        files, archive or site.archives, telling_reader(settings, notify), place, notify
                    ),
                )
        elif is_asked(scheduler, jobs):
            _read_files(runner, files, settings, scheduler, jobs)
        else:
            batches = (
                iter_interface(interface, settings) if interface else iter_flows(files, settings, notify)
            )
            runner.read(batches, live=live)
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    _summarise(runner, with_lines=not follow)


def _read_files(
    runner: "Runner",
    files: list[Path],
    settings: "InputSettings",
    scheduler: str | None,
    jobs: int | None,
) -> None:
    from tocsin_detector.flows import iter_flows
    from tocsin_detector.parallel.files import logs_of, processes_for
    from tocsin_detector.parallel.pool import open_pool
    from tocsin_detector.parallel.reading import parse, repays_processes

    logs = logs_of(files, settings)
    if scheduler is None and not repays_processes(logs, jobs or 1):
        runner.read(iter_flows(files, settings, notify), live=False, threaded=True)
        return
    with open_pool(scheduler, jobs, worthwhile=processes_for(logs, asked=True)) as pool:
        runner.read(parse(pool, logs), live=False, threaded=True)


def _default_state(files: list[Path], destination: Path | str | None) -> Path:
    from platformdirs import user_state_path

    where = destination.absolute() if isinstance(destination, Path) else destination
    job = repr((sorted(str(path.absolute()) for path in files), str(where)))
    return user_state_path("tocsin") / f"follow-{hashlib.sha256(job.encode()).hexdigest()[:16]}.state"


def _summarise(runner: "Runner", *, with_lines: bool) -> None:
    counts = runner.stream.counts
    for problem in runner.tally.describe_problems() if with_lines else ():
        notify(f"Not read: {problem}.")
    notify(
        f"{counts.flows:,} flows, {counts.flagged:,} flagged, {counts.suppressed:,} suppressed, "
        f"{runner.tally.problems.total():,} skipped: {runner.alerts:,} alert{'s' * (runner.alerts != 1)} "
        f"with {runner.reloader}."
    )
