"""`tocsin controller run`: detect and block in OpenFlow switches."""

import time
from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import DirOption, open_directory

app = typer.Typer()
controller = typer.Typer(help="Detect and block in OpenFlow 1.3 switches.", no_args_is_help=True)
app.add_typer(controller, name="controller")


@controller.command()
def run(
    directory: DirOption = None,
    model: Annotated[
        Path | None, typer.Option("--model", "-m", metavar="FILE", help="Default: the site's model.")
    ] = None,
) -> None:
    """Score the switches' flows, append alerts to the site's file, and block if [response] says so."""
    import logging
    import signal
    from contextlib import ExitStack
    from importlib.util import find_spec

    if find_spec("os_ken") is None:
        raise CliError("The controller needs os-ken; run `pip install 'tocsin[sdn]'`.")
    member = open_directory(directory)
    settings, model = member.settings, model or member.model_file
    if not model.exists():
        raise CliError(
            f"There is no model at {model}; the node or `tocsin model pull` puts the site's there."
        )

    from tocsin_cli.options.detector import open_model
    from tocsin_cli.terminal.process import start_logging
    from tocsin_detector.features.home_network import home_network
    from tocsin_detector.flows.schema import FLOW
    from tocsin_node.response.openflow.serving import listening, start_controller
    from tocsin_node.response.policy import Plan
    from tocsin_node.response.records import BlockRecords
    from tocsin_node.response.service import beside, responder_for
    from tocsin_node.sharing.watchlist import WATCHLIST_FILE

    log, switches, response = logging.getLogger(__name__), start_controller(), settings.response
    responder = responder_for(member, switches) if response.openflow else None
    if (schema := open_model(model, list(settings.plugins)).spec.flow_schema) != FLOW.name:
        raise CliError(f"Switches give flows, but {model} reads the {schema!r} schema.")

    from tocsin_detector.alerts.formats import FORMATS
    from tocsin_detector.alerts.sinks import AlertFile
    from tocsin_detector.live.reloader import PolicyFiles, Reloader
    from tocsin_detector.live.runner import Runner

    start_logging()
    rules = response.controller.suppress and member.path / response.controller.suppress
    casebook = settings.inputs.of_member(member.path).labels.casebook
    files = PolicyFiles(model, None, rules, member.path / WATCHLIST_FILE, casebook)
    reloader = Reloader(files, None, home_network(list(settings.traffic.home)), log.info)
    alerts = AlertFile(member.path / settings.sharing.alerts, None)
    runner = Runner(reloader.stream, FORMATS["eve"], alerts, reloader, log.info)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(runner, "stopping", True))
    with ExitStack() as stack:
        if responder:
            # Before a switch connects, or the blocks that it still holds would be taken away.
            responder.step(time.time())
        stack.enter_context(listening(response.controller, member.path))
        if responder:
            stack.enter_context(beside(responder.run))
        if response.dry_run or not responder:
            BlockRecords(member.state).save_plan(switches.name, Plan())
        mode = "a dry run" if response.dry_run else "on"
        log.info(
            "Listening on %s port %d with %s. Blocking is %s.",
            *(response.controller.host, response.controller.port, reloader, mode if responder else "off"),
        )
        runner.read(switches.batches(), live=True)
    log.info("Stopped.")
