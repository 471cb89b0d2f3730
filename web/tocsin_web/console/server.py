"""Serves the console from threads of the calling process."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from tocsin_system.http import serving_on
from tocsin_web.console.app import create_app
from tocsin_web.console.desk import Desk
from tocsin_web.console.guard import Guard

LOOPBACK = "127.0.0.1"


@contextmanager
def serving_console(listener: socket.socket, desk: Desk) -> Iterator[tuple[str, str]]:
    """Yields the address to open, and the token that it holds."""
    guard = Guard()
    with serving_on(listener, create_app(desk, guard), max_request_body_size=16 << 10):
        yield f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={guard.token}", guard.token
