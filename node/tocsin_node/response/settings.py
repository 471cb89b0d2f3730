"""The [response] settings. docs/response.md explains them to operators."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress, model_validator

from tocsin_node.sharing.reports import LIFETIME_SECONDS, MIN_FLOWS
from tocsin_node.sharing.settings import Subnet


class ControllerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    host: IPvAnyAddress = Field(default="127.0.0.1", validate_default=True)
    port: int = Field(default=6653, ge=1, le=65535)
    certificate: Path | None = None
    key: Path | None = None
    switch_ca: Path | None = None
    """The authority that signed the switches' certificates."""
    suppress: Path | None = None
    """Rules for flows that should raise no alert, as for `tocsin detect`."""

    @model_validator(mode="after")
    def _knows_its_switches(self) -> Self:
        files = (self.certificate, self.key, self.switch_ca)
        # Whoever can pose as a switch can make up flows, and have any address blocked and reported.
        if not all(files) and (any(files) or not self.host.is_loopback):
            raise ValueError("TLS needs certificate, key and switch_ca, and any host but loopback needs TLS")
        return self


class ResponseSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    nftables: bool = False
    """The node blocks in this host's firewall."""
    openflow: bool = False
    """The controller blocks in its switches. Without this it only detects."""
    dry_run: bool = False
    """Decide, log and show blocks, but make none."""
    seconds: int = Field(default=3600, ge=1, le=LIFETIME_SECONDS)
    """How long a block outlasts the last flow that was flagged."""
    max_blocks: int = Field(default=1000, ge=1, le=20_000)
    min_flows: int = Field(default=10, ge=MIN_FLOWS)
    min_handshakes: int = Field(default=0, ge=0)
    """What a site, this one or another, must have seen for its word to count."""
    min_sites: int = Field(default=2, ge=2, le=8)
    own_alerts: bool = True
    """Whether this site's own word is enough."""
    allow: tuple[Subnet, ...] = ()
    allow_members: bool = True
    """Whether the hosts that members announce on the ledger are spared."""
    table: str = Field(default="tocsin", pattern=r"^tocsin[a-z0-9_]{0,25}$")
    controller: ControllerSettings = ControllerSettings()
