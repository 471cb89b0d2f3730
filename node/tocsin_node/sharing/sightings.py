"""What this site's own detector has seen of outside addresses, read from its EVE file."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from tocsin_detector.live.follower import LogFollower, Position
from tocsin_node.sharing.addresses import Address, Boundary, parse_address
from tocsin_node.sharing.reports import LIFETIME_SECONDS, Sighting

log = logging.getLogger(__name__)

MOST_BYTES = 32 << 20
"""When more than this is unread, as at a restart, only the end of the file is read."""
MOST_SIGHTINGS = 50_000
CLOCK_SKEW_SECONDS = 300

_Count = Annotated[int, Field(ge=0, lt=2**32)]


class _Flow(BaseModel):
    src_addr: str | None = None
    dst_addr: str | None = None
    dst_port: int | None = Field(default=None, ge=0, le=65535)
    protocol: int | None = Field(default=None, ge=0, le=255)


class _Alert(BaseModel):
    version: Literal[1]
    alert_id: str = Field(max_length=64)
    by_model: bool
    start: AwareDatetime | None
    end: AwareDatetime | None
    flow_count: _Count
    handshakes: _Count
    sources: int
    targets: int
    ports: int
    flows: list[_Flow]


class _Line(BaseModel):
    tocsin: _Alert | None = None


class _LineReader:
    def check_start(self, text: bytes) -> None:
        """A line that is no alert is passed over, wherever it stands."""

    def feed(self, lines: bytes) -> list[bytes]:
        return lines.splitlines()

    finish = feed

    def state(self) -> None:
        return None


class Sightings:
    """It keeps nothing on disk: after a restart it reads the file again."""

    def __init__(self, path: Path, boundary: Boundary, *, outbound: bool = False) -> None:
        self._path, self._boundary, self._outbound = path, boundary, outbound
        self._follower = LogFollower(
            [path], [], lambda *_: _LineReader(), Position(), log.warning, MOST_BYTES
        )
        self._by_alert: dict[tuple[str, Address], Sighting] = {}
        self._totals: dict[Address, Sighting] = {}
        self._next_expiry = 0.0
        self._complained = False

    def close(self) -> None:
        self._follower.close()

    def read(self, now: float) -> dict[Address, Sighting]:
        """The totals of the live alerts, by address. It is the same object for as long as nothing changes."""
        changed = now >= self._next_expiry
        for line in chain.from_iterable(self._follower.poll()):
            changed |= self._take(line, now)
        if changed:
            self._by_alert = {k: r for k, r in self._by_alert.items() if r.last + LIFETIME_SECONDS > now}
            for key in list(self._by_alert)[:-MOST_SIGHTINGS]:
                del self._by_alert[key]
            self._totals = {}
            for report in self._by_alert.values():
                earlier = self._totals.get(report.address)
                self._totals[report.address] = earlier.joined(report) if earlier else report
            self._next_expiry = now + 60
        return self._totals

    def _take(self, line: bytes, now: float) -> bool:
        try:
            alert = _Line.model_validate_json(line.decode("utf-8-sig", errors="replace")).tocsin
        except ValidationError:
            if line.strip() and not self._complained:
                log.warning(
                    "%s holds lines that are not Tocsin's EVE alerts; they are passed over.", self._path
                )
                self._complained = True
            return False
        # An alert that only the watch list raised would keep its own address listed for ever.
        if alert is None or not alert.by_model or alert.start is None or alert.end is None:
            return False
        last = int(alert.end.timestamp())
        if not now - LIFETIME_SECONDS < last < now + CLOCK_SKEW_SECONDS:
            return False
        last = min(last, int(now))
        reports = list(self._reports(alert, max(0, min(int(alert.start.timestamp()), last)), last))
        for report in reports:
            # A summary repeats its alert's flows, so it takes that alert's place.
            earlier = self._by_alert.pop((alert.alert_id, report.address), report)
            self._by_alert[alert.alert_id, report.address] = max(earlier, report, key=lambda r: r.flows)
        return bool(reports)

    def _reports(self, alert: _Alert, first: int, last: int) -> Iterator[Sighting]:
        ends = [(flow.src_addr, flow.dst_addr) for flow in alert.flows]
        party_of = {pair: self._party(*pair) for pair in set(ends)}
        parties = [
            (party, flow) for pair, flow in zip(ends, alert.flows, strict=True) if (party := party_of[pair])
        ]
        examples = dict(parties)
        for (address, outbound), listed in Counter(party for party, _ in parties).items():
            # Of a group with many outside addresses, only the flows that it lists can be attributed.
            alone = (alert.targets if outbound else alert.sources) == 1
            flows, handshakes = (alert.flow_count, alert.handshakes) if alone else (listed, 0)
            flow = examples[address, outbound]
            protocol = flow.protocol if all(f.protocol == flow.protocol for f in alert.flows) else 0
            port = flow.dst_port if alert.ports == 1 else 0
            yield Sighting(address, first, last, flows, handshakes, outbound, protocol or 0, port or 0)

    def _party(self, src_addr: str | None, dst_addr: str | None) -> tuple[Address, bool] | None:
        source, target = parse_address(src_addr or ""), parse_address(dst_addr or "")
        if source and self._boundary.is_outside(source):
            return source, False
        if self._outbound and target and self._boundary.is_outside(target):
            return target, True
        return None
