"""Serves the explorer from threads of the calling process."""

import logging
import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from tocsin_cli.auditing.archives import earlier_bundles
from tocsin_cli.directory import Directory
from tocsin_cli.errors import CliError
from tocsin_cli.explorer.app import create_app
from tocsin_cli.explorer.watch import BundleWatch, LiveWatch, Watch
from tocsin_ledger.federation import Federation

Source = Path | Directory | Federation | Watch

LOOPBACK = "127.0.0.1"
FIRST_READ_SECONDS = 1
STOP_SECONDS = 2


def watch_of(source: Source) -> Watch:
    """A path is a bundle or a member's directory. A federation only lends its connections."""
    if isinstance(source, Watch):
        return source
    if isinstance(source, Path):
        return watch_of(Directory(source)) if source.is_dir() else BundleWatch(source)
    if isinstance(source, Directory):
        return LiveWatch(lambda: source.federation(keep=1, signing=False), lambda: earlier_bundles(source))
    return LiveWatch(lambda: Federation(source.chain, source.ipfs, source.addresses.rounds, keep=1))


@contextmanager
def serving(
    source: Source, port: int | None = None, *, host: str = LOOPBACK, names: Collection[str] = ()
) -> Iterator[str]:
    """Yields the address to open. With no port, it takes a free one."""
    # A browser's few requests at once are no overload.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listen(host, port or 0) as listener:
        watch = watch_of(source)
        watch.read(FIRST_READ_SECONDS)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            create_app(watch, [host, *names]),
            map=channels,
            sockets=[listener],
            ident="tocsin",
            max_request_body_size=1024,
            asyncore_use_poll=True,
        )
        # Daemons, because an audit cannot be cut short and must not hold up the exit.
        threads = [threading.Thread(target=task, daemon=True) for task in (server.run, *watch.tasks())]
        for thread in threads:
            thread.start()
        try:
            yield _url(*listener.getsockname()[:2])
        finally:
            watch.stop.set()
            server.task_dispatcher.shutdown(timeout=STOP_SECONDS)
            server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
            for thread in threads:
                thread.join(STOP_SECONDS)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise CliError(f"Cannot listen on {host} port {port}: {cause}.") from None


def _url(address: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
