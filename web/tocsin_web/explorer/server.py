"""Serves the explorer from threads of the calling process."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from tocsin_ledger.member.federation import Federation
from tocsin_node.member.archives import earlier_bundles
from tocsin_node.member.directory import Directory
from tocsin_system.http import STOP_SECONDS, listen, serving_on
from tocsin_web.explorer.app import create_app
from tocsin_web.explorer.source import BundleWatch, LiveWatch, Watch

Source = Path | Directory | Federation | Watch

LOOPBACK = "127.0.0.1"
FIRST_READ_SECONDS = 1


def watch_of(source: Source) -> Watch:
    """A path is a bundle or a member's directory. A federation only lends its connections."""
    if isinstance(source, Watch):
        return source
    if isinstance(source, Path):
        return watch_of(Directory(source)) if source.is_dir() else BundleWatch(source)
    if isinstance(source, Directory):
        return LiveWatch(
            lambda: source.federation(keep=1, signing=False, wary=False), lambda: earlier_bundles(source)
        )
    return LiveWatch(
        lambda: Federation(source.chain, source.ipfs, source.addresses.rounds, keep=1, wary=False)
    )


@contextmanager
def serving(
    source: Source, port: int | None = None, *, host: str = LOOPBACK, names: Collection[str] = ()
) -> Iterator[str]:
    """Yields the address to open. With no port, it takes a free one."""
    with listen(host, port or 0, "the explorer") as listener:
        watch = watch_of(source)
        watch.read(FIRST_READ_SECONDS)
        # Daemons, because an audit cannot be cut short and must not hold up the exit.
        threads = [threading.Thread(target=task, daemon=True) for task in watch.tasks()]
        for thread in threads:
            thread.start()
        try:
            with serving_on(listener, create_app(watch, [host, *names]), max_request_body_size=1024):
                yield _url(*listener.getsockname()[:2])
        finally:
            watch.stop.set()
            for thread in threads:
                thread.join(STOP_SECONDS)


def _url(address: str, port: int) -> str:
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
