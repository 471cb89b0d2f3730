"""What an alert says, whatever format it is written in."""

from typing import Any

from pydantic import BaseModel, Field

from tocsin_detector.flows.labels.scope import Scope
from tocsin_detector.kinds import KINDS, SUSPICIOUS
from tocsin_detector.model.file import Provenance

UNFAMILIAR = "unfamiliar"
"""The category of flows that the model passes, but whose shape the site's calibration never saw."""
WATCHED = "watched"
"""The category of flows that only a watch list raised."""

LISTED_FLOWS = 20
COUNTED_ADDRESSES = 100


class AlertFlow(BaseModel):
    """A flagged flow, with the meanings of the flow schema. A table's row has only `row` and `score`."""

    score: float
    row: int | None = None
    """Its place among the rows read from its file, from 1."""
    file: str | None = None
    time: float | None = None
    flow_id: str | None = None
    src_addr: str | None = None
    dst_addr: str | None = None
    src_port: int | None = None
    dst_port: int | None = None
    protocol: int | None = None
    icmp_type: int | None = None
    icmp_code: int | None = None
    service: str | None = None
    community_id: str | None = None


class Reason(BaseModel):
    feature: str
    value: str
    weight: float | None
    """For a table's row: how far the score falls when the feature is blanked. None where `value` is a phrase."""

    def __str__(self) -> str:
        return self.value if self.weight is None else f"{self.feature} {self.value} ({self.weight:+.1f})"


class Activity(BaseModel):
    """How many flows started in each stretch of `step` seconds, from `start` on."""

    start: float
    step: int = Field(gt=0)
    flows: list[int] = Field(min_length=1)


class Alert(BaseModel):
    """A group of flagged flows."""

    id: str
    """A UUID. The same flows and model give the same one."""
    category: str
    """A kind of attack or "suspicious"; a class of a model that names no kinds; UNFAMILIAR or WATCHED."""
    grouped_by: str
    """One of "pair", "source", "target" (of many sources), "overflow" (too many groups were open) or "flow"."""
    direction: str | None
    lead: AlertFlow
    """The highest-scoring flow when the group was opened."""
    reasons: list[Reason]
    threshold: float
    model_hash: str
    provenance: Provenance | None

    flows: list[dict[str, Any]] = Field(default_factory=list)
    """The first LISTED_FLOWS, with AlertFlow's fields. One that is absent may be left out."""
    count: int = 0
    start: float | None = None
    end: float | None = None
    sources: int = 0
    """Distinct addresses, counted up to COUNTED_ADDRESSES; so too `targets`."""
    targets: int = 0
    ports: int = 0
    bytes: int = 0
    handshakes: int = 0
    """Flows that completed a TCP handshake, whose source therefore cannot be forged."""
    peak: float | None = None
    """The highest score so far."""
    peer_name: str | None = None
    """What a DNS or TLS log calls the lead's far end: untrusted text."""
    evidence: list[str] = Field(default_factory=list)
    """What a watch list said of these flows."""
    scope: Scope | None = None
    """Tells all its flows from others, for a verdict."""
    activity: Activity | None = None
    is_summary: bool = False
    """True for the later counts of an alert that was sent while its group was still growing."""

    @property
    def by_model(self) -> bool:
        return self.category not in (UNFAMILIAR, WATCHED)

    @property
    def severity(self) -> int:
        """1 (high) to 3 (low), as in Suricata."""
        if self.evidence:
            return 1 if self.by_model else 2
        if self.category == UNFAMILIAR:
            return 3
        # Odds of 20 to 1, and as far clear of the site's own threshold.
        return 1 if (self.lead.score if self.peak is None else self.peak) > max(self.threshold, 0) + 3 else 2

    @property
    def title(self) -> str:
        what = {UNFAMILIAR: "Unfamiliar traffic", WATCHED: "Watched address", "attack": "Likely attack"}
        what |= {kind: f"Likely {kind}" for kind in KINDS} | {SUSPICIOUS: "Suspicious traffic"}
        title = what.get(self.category, f"Likely {self.category} attack")
        return f"{title}, {self.direction}" if self.direction else title

    @property
    def peer(self) -> str | None:
        """The lead's far end."""
        return self.lead.src_addr if self.direction == "inbound" else self.lead.dst_addr

    @property
    def reason(self) -> str:
        return "; ".join(map(str, self.reasons))

    @property
    def description(self) -> str:
        if self.lead.src_addr is None:
            return f"{self.title}: row {self.lead.row} of {self.lead.file or 'the input'}"

        def addresses(count: int, one: str | None) -> str:
            if count > 1:
                return f"{count}{'+' if count >= COUNTED_ADDRESSES else ''} addresses"
            return f"{one} ({self.peer_name})" if self.peer_name and one == self.peer else str(one)

        ports = {0: "", 1: "" if self.lead.dst_port is None else f" on port {self.lead.dst_port}"}
        return (
            f"{self.title}: {self.count} flow{'s' * (self.count != 1)} "
            f"from {addresses(self.sources, self.lead.src_addr)} "
            f"to {addresses(self.targets, self.lead.dst_addr)}"
            f"{ports.get(self.ports, f' on {self.ports} ports')}"
        )
