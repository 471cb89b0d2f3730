"""An alert as the casebook reads it back from its EVE line: whose it is, how grave, and what its like is."""

from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from tocsin_detector.alerts.alert import WATCHED, Activity, AlertFlow
from tocsin_detector.alerts.grouping import PROBING
from tocsin_detector.alerts.suppression import Rule
from tocsin_detector.errors import DetectorError
from tocsin_detector.flows.labels.feedback import AlertExtent
from tocsin_detector.kinds import CHANNELS, CONTROL, EXFILTRATION, LATERAL, SUSPICIOUS, TUNNEL

NO_HOST = "no address"
_POINTS = dict.fromkeys((CONTROL, EXFILTRATION, LATERAL, TUNNEL), 40) | {SUSPICIOUS: 20}
_OTHER_POINTS, _POINTS_FROM_OUTSIDE = 32, 8
_SUSTAINED_FLOWS = 10
_FEW = 5


class AlertDetails(AlertExtent):
    description: str
    reason: str = ""
    score: float
    peak_score: float | None = None
    threshold: float
    peer_name: str | None = None
    evidence: list[str] = Field(default_factory=list)
    community_id: str | None = None
    model_hash: str
    round: int | None = None
    grouped_by: str
    direction: str | None = None
    bytes: int = 0
    activity: Activity | None = None


class _Signature(BaseModel):
    signature: str
    severity: int = Field(ge=1, le=3)


class _Listed(BaseModel):
    flows: list[AlertFlow]


class _ListedEvent(BaseModel):
    tocsin: _Listed


class CaseEntry(BaseModel):
    src_ip: str | None = None
    dest_ip: str | None = None
    alert: _Signature
    tocsin: AlertDetails

    @classmethod
    def parse(cls, line: str | bytes) -> Self:
        try:
            return cls.model_validate_json(line)
        except ValidationError:
            raise DetectorError("That is not an alert as `tocsin detect` writes it in EVE.") from None

    @property
    def title(self) -> str:
        return self.alert.signature.removeprefix("TOCSIN ")

    @property
    def from_outside(self) -> bool:
        return self.tocsin.direction in ("inbound", "transit")

    @property
    def host(self) -> str:
        """The end that the site defends."""
        return (self.dest_ip if self.from_outside else self.src_ip) or NO_HOST

    @property
    def peer(self) -> str | None:
        return self.src_ip if self.from_outside else self.dest_ip

    @property
    def peers(self) -> list[str]:
        """All that it names, the lead's first."""
        scope, flows = self.tocsin.whole(), self.tocsin.flows
        listed = [flow.src_addr if self.from_outside else flow.dst_addr for flow in flows]
        named = [self.peer, *listed, *((scope.sources if self.from_outside else scope.targets) or ())]
        return [address for address in dict.fromkeys(named) if address]

    @property
    def points(self) -> int:
        """What it adds to its host's risk. What a host does says more of it than what is done to it."""
        points = (
            _POINTS_FROM_OUTSIDE if self.from_outside else _POINTS.get(self.tocsin.category, _OTHER_POINTS)
        )
        return max(points >> (self.alert.severity - 1 + (self.tocsin.flow_count < _SUSTAINED_FLOWS)), 1)

    def like(self) -> Rule | None:
        """What dismissing it silences. None if it has no addresses to go by."""
        details, scope = self.tocsin, self.tocsin.whole()
        category: tuple[str, ...] = (details.category,)
        # The evidence moves a pair among these names, and it is still the same traffic.
        if is_channel := details.category in CHANNELS and not self.from_outside:
            category = CHANNELS
        elif self.from_outside and details.category in PROBING:
            category = PROBING
        sources = scope.sources or sorted({flow.src_addr for flow in details.flows if flow.src_addr})
        targets = scope.targets or sorted({flow.dst_addr for flow in details.flows if flow.dst_addr})
        direction: tuple[Any, ...] = ()
        if self.from_outside and details.grouped_by in ("target", "overflow"):
            # The next crowd will be of other sources. What inside hosts do to these targets is still heard.
            sources, direction = [], (details.direction,)
        elif len(targets) > _FEW and not is_channel and details.category != WATCHED:
            # A scanner's targets differ from run to run. But a host's channels to other peers must still be heard.
            targets = []
        ranges = scope.ports if scope.ports and details.ports <= _FEW else []
        ports = tuple(port for low, high in ranges for port in range(low, high + 1))
        with suppress(ValidationError):
            if sources or targets:
                return Rule(
                    src=tuple(sources),
                    dst=tuple(targets),
                    dst_port=ports,
                    category=category,
                    direction=direction,
                )
        return None


def listed_flows(line: bytes) -> list[AlertFlow]:
    return _ListedEvent.model_validate_json(line).tocsin.flows
