"""Prometheus metrics and a health check, over HTTP."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tocsin_aggregator.loop import Loop
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.rules import TRUST_SCALE

LASTING_FAILURES = 3
SHORTEST_SILENCE = 60


def problems(loop: Loop) -> list[str]:
    """Empty while the member is healthy. A failure counts once it has come back a few times."""
    found = [
        f"Cannot {name}. {trouble.sentence}"
        for name, trouble in list(loop.troubles.items())
        if trouble.sentence and trouble.times >= LASTING_FAILURES
    ]
    silence = time.monotonic() - loop.last_poll
    if silence > max(loop.federation.history.terms.phase_seconds, SHORTEST_SILENCE):
        found.append(f"The ledger was last read {silence:.0f} s ago.")
    return found


class MemberCollector(Collector):
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._member = loop.federation.me.number

    def collect(self) -> Iterable[Metric]:
        loop, history = self._loop, self._loop.federation.history
        latest, trust = history.latest, history.trust
        gauges: dict[str, tuple[str, float]] = {
            "healthy": ("1 while the health check passes.", not problems(loop)),
            "round": ("The latest round.", latest.number if latest else 0),
            "phase": ("0 idle, 1 submit, 2 open, 3 score, 4 commit.", latest.phase if latest else 0),
            "model_round": ("The round that committed the latest model.", history.model.round),
            "ledger_silence_seconds": ("Time since the ledger was read.", time.monotonic() - loop.last_poll),
        }
        if self._member < len(trust.levels):
            gauges["trust"] = ("This site's trust, from 0 to 1.", trust.levels[self._member] / TRUST_SCALE)
            gauges["excluded"] = ("1 while this site is excluded.", trust.excluded >> self._member & 1)
        for name, (meaning, value) in gauges.items():
            yield GaugeMetricFamily(f"tocsin_{name}", meaning, value)
        yield CounterMetricFamily("tocsin_failures", "Attempts at a duty that failed.", loop.failures)


@contextmanager
def monitoring(loop: Loop, host: str, port: int) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(MemberCollector(loop))
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(registry))
            elif self.path == "/health":
                found = problems(loop)
                body = json.dumps({"ok": not found, "problems": found}).encode()
                self._answer(503 if found else 200, "application/json", body)
            else:
                self.send_error(404)

        def _answer(self, status: int, kind: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """A line for every scrape would drown the member's own."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise LedgerError(f"Cannot serve metrics on port {port} of {host}: {error.strerror}.") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
