"""Prometheus metrics and a health check, over HTTP."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import (
    CollectorRegistry,
    ProcessCollector,
    make_wsgi_app,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tocsin_ledger.member.duties import DutyRunner
from tocsin_ledger.terms import TRUST_SCALE
from tocsin_system.http import listen, serving_on

LASTING_FAILURES = 3
SHORTEST_SILENCE = 60


def problems(loop: DutyRunner) -> list[str]:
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
    def __init__(self, loop: DutyRunner) -> None:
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
def monitoring(loop: DutyRunner, host: str, port: int, *more: Collector) -> Iterator[None]:
    registry = CollectorRegistry()
    for collector in (MemberCollector(loop), *more):
        registry.register(collector)
    ProcessCollector(registry=registry)
    metrics = make_wsgi_app(registry)

    def respond(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            page: Iterable[bytes] = metrics(environ, start)
            return page
        if environ["PATH_INFO"] != "/health":
            start("404 Not Found", [])
            return []
        found = problems(loop)
        start("503 Service Unavailable" if found else "200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"ok": not found, "problems": found}).encode()]

    with (
        listen(host, port, "metrics") as listener,
        serving_on(listener, respond, max_request_body_size=1024, channel_timeout=10),
    ):
        yield
