"""Starts a member's long-running process from its directory."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from tocsin_aggregator.aggregator import Aggregator
from tocsin_aggregator.loop import Duty, Loop
from tocsin_aggregator.monitor import monitoring
from tocsin_aggregator.peers import Peers
from tocsin_cli.acting import acting
from tocsin_cli.directory import Directory
from tocsin_cli.errors import CliError
from tocsin_cli.kubo import multiaddr
from tocsin_cli.logs import start_logging
from tocsin_cli.stopping import stop_on_signal
from tocsin_detector.errors import DetectorError
from tocsin_ledger.charter import Charter
from tocsin_ledger.federation import Federation
from tocsin_ledger.rules import RECENT_ROUNDS

if TYPE_CHECKING:
    from tocsin_node.devices.gateway import Gateway
    from tocsin_node.traffic import Traffic

log = logging.getLogger(__name__)


def run_aggregator(directory: Directory) -> None:
    if directory.settings.role != "aggregator":
        raise CliError(
            f"{directory.path} is the directory of {_a(directory)}; name an aggregator's with --dir."
        )
    _run(directory, lambda federation, _: Aggregator(federation, directory.state).duties())


def run_node(directory: Directory) -> None:
    if directory.settings.role not in ("site", "watcher"):
        raise CliError(f"{directory.path} is the directory of {_a(directory)}; name a site's with --dir.")

    def duties(federation: Federation, stack: ExitStack) -> list[Duty]:
        from tocsin_node.node import node_duties
        from tocsin_sealing import wrapping_public_key

        encryption_key = directory.encryption_key
        if wrapping_public_key(encryption_key) != federation.me.encryption_key:
            raise CliError(
                f"The encryption key in {directory.path} is not the one that this member joined with."
            )
        traffic = open_traffic(directory, federation.history.charter)
        return node_duties(
            federation,
            traffic,
            state=directory.state,
            model_file=directory.model_file,
            encryption_key=encryption_key,
            gateway=open_gateway(directory, federation.history.charter, traffic, stack),
        )

    _run(directory, duties)


def open_traffic(directory: Directory, charter: Charter) -> "Traffic | None":
    """None for a watcher with no logs. Raises unless the site can train the federation's model on them."""
    from tocsin_cli.detector_options import home_network
    from tocsin_cli.prepared import PreparedTraffic
    from tocsin_detector.architectures import allow_plugins
    from tocsin_node.models import spec_of
    from tocsin_node.traffic import LoggedTraffic

    settings = directory.settings
    allow_plugins(settings.plugins)
    traffic: Traffic
    if settings.traffic.prepared:
        traffic = PreparedTraffic(directory.path / settings.traffic.prepared, charter)
    elif settings.traffic.paths:
        traffic = LoggedTraffic(
            charter,
            spec_of(charter),
            [directory.path / path for path in settings.traffic.paths],
            settings.inputs.relative_to(directory.path),
            home=home_network(list(settings.traffic.home)),
            flows_per_class=settings.traffic.flows_per_class,
            days=settings.traffic.days,
        )
    elif settings.role == "site":
        raise CliError(
            f"A site needs logs to train on: set `paths` under [traffic] in {directory.path}/tocsin.toml."
        )
    else:
        return None
    if settings.role == "site":
        traffic.learner()
    return traffic


def open_gateway(
    directory: Directory, charter: Charter, traffic: "Traffic | None", stack: ExitStack
) -> "Gateway | None":
    """None unless the site serves light devices. Its port is open until the stack closes."""
    settings = directory.settings.devices
    if settings.port is None:
        return None
    if traffic is None or directory.settings.role != "site":
        raise CliError("Only a site can be a gateway; remove `port` from a watcher's [devices].")
    from tocsin_node.devices.enrolment import Enrolment
    from tocsin_node.devices.gateway import Gateway
    from tocsin_node.devices.server import serving_devices

    gateway = Gateway(Enrolment(directory.devices), charter, traffic.validation, settings.wait_seconds)
    stack.enter_context(serving_devices(gateway, settings.host, settings.port))
    log.info("Serving devices on %s port %d.", settings.host, settings.port)
    return gateway


def _run(directory: Directory, duties: Callable[[Federation, ExitStack], list[Duty]]) -> None:
    stop = stop_on_signal()
    start_logging()
    settings = directory.settings
    with directory.locked(), ExitStack() as stack:
        federation = directory.federation(keep=RECENT_ROUNDS + 2)
        me = federation.me
        if not me.present:
            raise CliError(f"{me.name} is no longer a member of this federation.")
        federation.ipfs.peer_id()
        address = settings.ipfs.address and multiaddr(settings.ipfs.address, settings.ipfs.swarm_port)
        loop = Loop(
            federation, [Peers(federation, address).reach_peers, *duties(federation, stack)], (DetectorError,)
        )
        if settings.monitor.port:
            stack.enter_context(monitoring(loop, settings.monitor.host, settings.monitor.port))
        if settings.role != "aggregator":
            stack.enter_context(acting(directory, stop))
        log.info(
            "Running as %s.", me.name, extra={"member": me.name, "contract": federation.addresses.rounds}
        )
        loop.run(stop)
    log.info("Stopped.")


def _a(directory: Directory) -> str:
    role = directory.settings.role
    return f"an {role}" if role.startswith("a") else f"a {role}"
