"""Serves a WSGI application from threads of the calling process."""

import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

from tocsin_system.errors import TocsinError

STOP_SECONDS = 2


class CannotListen(TocsinError):
    """The port is taken, or the address is not this host's."""


def listen(host: str, port: int, purpose: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CannotListen(f"Cannot serve {purpose} on {host} port {port}: {cause}.") from None


@contextmanager
def serving_on(listener: socket.socket, app: WSGIApplication, **limits: Any) -> Iterator[None]:
    """`limits` are waitress's. Requests that have begun are answered before the server stops."""
    # A few requests at once are no overload.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    server: Any = create_server(
        app, map=channels, sockets=[listener], ident="tocsin", asyncore_use_poll=True, **limits
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.accepting, give_up = False, time.monotonic() + STOP_SECONDS
        while any(map(_is_busy, list(channels.values()))) and time.monotonic() < give_up:
            time.sleep(0.01)
        server.task_dispatcher.shutdown(timeout=STOP_SECONDS)
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join(STOP_SECONDS)


def _is_busy(channel: object) -> bool:
    return isinstance(channel, HTTPChannel) and bool(
        channel.request or channel.requests or channel.total_outbufs_len
    )
