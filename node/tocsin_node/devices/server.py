"""The gateway's port: a device posts one message to /NAME, and gets one back."""

import logging
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from tocsin_ledger.errors import LedgerError
from tocsin_node.devices.enrolment import MAX_DEVICES
from tocsin_node.devices.errors import DeviceError
from tocsin_node.devices.gateway import Gateway
from tocsin_node.devices.wire import Status, largest_request

log = logging.getLogger(__name__)

_IDLE_SECONDS, _STOP_SECONDS = 30, 5


def application(gateway: Gateway) -> WSGIApplication:
    refusals = count(1)

    def note(cause: object, environ: WSGIEnvironment) -> None:
        # Ever more rarely, so that a stranger cannot fill the log.
        if (number := next(refusals)) <= 16 or number.bit_count() == 1:
            log.warning("Refused a message from %s (%d so far). %s", environ["REMOTE_ADDR"], number, cause)

    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        name = environ["PATH_INFO"].removeprefix("/")
        try:
            status, body = gateway.answer(name, environ["wsgi.input"].read())
        except LedgerError as error:
            note(error, environ)
            line, body = "403 Forbidden", b""
        except OSError as error:
            note(f"Cannot keep the device's record: {error.strerror}.", environ)
            line, body = "503 Service Unavailable", b""
        else:
            line = "409 Conflict" if status is Status.REPLAYED else "200 OK"
            if status is Status.REPLAYED:
                note(f"It is a replay, unless {name} has just restarted.", environ)
        start(line, [("Content-Length", str(len(body)))])
        return [body]

    return respond


@contextmanager
def serving_devices(gateway: Gateway, host: str, port: int) -> Iterator[int]:
    with listening(application(gateway), host, port, largest_request(gateway.weight_count)) as bound:
        yield bound


@contextmanager
def listening(app: WSGIApplication, host: str, port: int, largest: int) -> Iterator[int]:
    """Yields the port. A longer body is refused on its header, before any of it is read."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise DeviceError(f"Cannot listen for devices on {host} port {port}: {cause}.") from None
    channels: dict[int, Any] = {}
    with listener:
        server: Any = create_server(
            app,
            map=channels,
            sockets=[listener],
            ident="tocsin",
            max_request_body_size=largest + 1,
            max_request_header_size=4096,
            connection_limit=MAX_DEVICES,
            channel_timeout=_IDLE_SECONDS,
            asyncore_use_poll=True,
        )
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.task_dispatcher.shutdown(timeout=_STOP_SECONDS)
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            thread.join(_STOP_SECONDS)
