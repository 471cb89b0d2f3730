"""Runs the controller. os-ken's own listener opens a second port, cannot be stopped and hides its errors."""

import logging
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from os_ken import cfg
from os_ken.base.app_manager import AppManager, OSKenApp
from os_ken.controller.controller import datapath_connection_factory
from os_ken.controller.ofp_handler import OFPHandler

from tocsin_node.response.errors import ResponseError
from tocsin_node.response.openflow.controller import Controller
from tocsin_node.response.settings import ControllerSettings

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256
_HANDSHAKE_SECONDS = 10


def start_controller() -> Controller:
    """Once in a process: os-ken keeps its applications in global tables."""
    # Without echoes, os-ken never finds out that an idle connection has ended.
    cfg.CONF.set_override("echo_request_interval", 10)
    cfg.CONF.set_override("maximum_unreplied_echo_requests", 6)
    applications = AppManager.get_instance()
    handshakes = applications.instantiate(OFPHandler)
    handshakes.logger = log  # It is what says that a switch does not speak version 1.3.
    controller: Controller = applications.instantiate(Controller)
    for application in (handshakes, controller):
        # From a daemon, so that the threads which it starts are daemons too and let the process end.
        threading.Thread(target=OSKenApp.start, args=(application,), daemon=True).start()
    return controller


@contextmanager
def listening(settings: ControllerSettings, directory: Path) -> Iterator[None]:
    context = _tls(settings, directory)
    family = socket.AF_INET if settings.host.version == 4 else socket.AF_INET6
    try:
        server = socket.create_server((str(settings.host), settings.port), family=family)
    except OSError as error:
        raise ResponseError(
            f"Cannot listen on {settings.host} port {settings.port}: {os.strerror(error.errno or 0)}."
        ) from None
    with server:
        threading.Thread(target=_accept, args=(server, context), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown(socket.SHUT_RDWR)


def _tls(settings: ControllerSettings, directory: Path) -> ssl.SSLContext | None:
    if not (settings.certificate and settings.key and settings.switch_ca):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_cert_chain(directory / settings.certificate, directory / settings.key)
        context.load_verify_locations(directory / settings.switch_ca)
    except OSError as error:
        raise ResponseError(
            f"The controller's certificate, key or switch_ca cannot be used ({error})."
        ) from None
    return context


def _accept(server: socket.socket, context: ssl.SSLContext | None) -> None:
    room = threading.Semaphore(MOST_CONNECTIONS)

    def serve(link: socket.socket, peer: tuple[str, int]) -> None:
        try:
            link.settimeout(_HANDSHAKE_SECONDS)
            with context.wrap_socket(link, server_side=True) if context else link as secured:
                datapath_connection_factory(secured, peer)
        except Exception as error:  # os-ken's parser raises whatever a malformed message leads it to
            log.warning("Dropped the connection from %s: %s", peer[0], error)
        finally:
            room.release()

    while room.acquire():
        try:
            threading.Thread(target=serve, args=server.accept(), daemon=True).start()
        except OSError:
            room.release()
            time.sleep(0.1)
            if server.fileno() < 0:
                return
