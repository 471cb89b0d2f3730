"""`explore`."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options import outputs
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.terminal.output import JsonFlag, report

app = typer.Typer()


@app.command()
def explore(
    bundle: Annotated[
        Path | None, typer.Argument(metavar="[BUNDLE]", help="A ledger zip. Default: the live federation.")
    ] = None,
    directory: DirOption = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: any free one.")] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. There is no login: whoever reaches it can read.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A host name that browsers may use. Repeatable.")
    ] = None,
    report_file: Annotated[
        Path | None,
        typer.Option("--report", metavar="FILE", help="Audit, write a self-contained HTML report, and exit."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Browse a federation's ledger in a web browser. With --report or --json, audit it and exit."""
    from tocsin_system.files import write_durably
    from tocsin_web.explorer.rendering import render_report
    from tocsin_web.explorer.server import serving, watch_of
    from tocsin_web.explorer.tables import summary

    if not host.strip():
        raise CliError("--host needs an address; 0.0.0.0 listens on all of them.")
    outputs.check_output(report_file, outputs.LEDGER_REPORT)
    source = bundle or open_directory(directory)
    if report_file or as_json:
        watch = watch_of(source)
        watch.read()
        if watch.live and watch.trouble:
            raise CliError(watch.trouble)
        watch.check()
        if watch.audit is None:
            raise CliError(f"The audit could not run. {watch.audit_trouble}")
        if report_file:
            write_durably(report_file, render_report(watch).encode())
        verdict = "passed" if watch.audit.ok else "failed"
        report(as_json, summary(watch), f"Wrote {report_file}. The audit {verdict}.")
        raise typer.Exit(0 if watch.audit.ok else 1)

    with serving(source, port, host=host, names=allow_host or ()) as url, suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"The explorer is at {url} (Ctrl-C stops it).", flush=True)
        # A signal may land on another thread, and its handler runs only once this one wakes.
        while True:
            time.sleep(0.2)
