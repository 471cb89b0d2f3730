"""The gateway's port: a device posts one message to /NAME, and gets one back."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from tocsin_ledger.errors import LedgerError
from tocsin_node.devices.enrolment import MAX_DEVICES
from tocsin_node.devices.gateway import Gateway
from tocsin_node.devices.wire import Status, largest_request
from tocsin_system.http import listen, serving_on

log = logging.getLogger(__name__)

_IDLE_SECONDS = 30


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
    limits = {
        "max_request_header_size": 4096,
        "connection_limit": MAX_DEVICES,
        "channel_timeout": _IDLE_SECONDS,
    }
    with (
        listen(host, port, "devices") as listener,
        serving_on(listener, app, max_request_body_size=largest + 1, **limits),
    ):
        yield listener.getsockname()[1]
