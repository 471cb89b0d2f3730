"""The [sharing] settings. docs/sharing.md explains them to operators."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


def _subnet(value: object) -> IPv4Network | IPv6Network:
    try:
        return ip_network(str(value).strip(), strict=False)
    except ValueError:
        raise ValueError("write an address or a range, such as 192.0.2.0/24") from None


Subnet = Annotated[IPv4Network | IPv6Network, PlainValidator(_subnet), PlainSerializer(str)]


class SharingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    publish: bool = False
    """Whether this site reports to the others. It reads their reports either way."""
    alerts: Path = Path("alerts.json")
    """The EVE file that `tocsin detect` and `tocsin controller run` append to. Blocking reads it too."""
    outbound: bool = False
    """Also report addresses that home hosts contacted. A false alarm then shows whom the site talks to."""
    outside: tuple[Subnet, ...] = ()
    """Ranges that are not public but count as outside, as on a test network."""
