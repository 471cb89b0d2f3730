"""Which addresses to block. No I/O.

1. An address is a suspect on this site's own word, or if it is on the watch list on the word of enough sites.
   A site's word counts only with enough flagged flows.
2. Its block ends `seconds` after the last flagged flow, and no later than its listing.
3. The allowlist and the operator's lifts spare it.
4. Past the cap, the best-attested are blocked.

Nothing depends on earlier decisions, so a restart neither prolongs a block nor brings one back.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from pydantic import BaseModel, IPvAnyAddress

from tocsin_node.response.allowlist import Allowlist
from tocsin_node.response.settings import ResponseSettings
from tocsin_node.sharing.addresses import Address
from tocsin_node.sharing.reports import Sighting
from tocsin_node.sharing.watchlist import Evidence, WatchEntry


class AddressBlock(BaseModel):
    address: IPvAnyAddress
    expires: int
    reasons: list[str]
    """They name members, so they are untrusted text."""
    spared: str | None = None
    """Why it is not made, if it is not."""


class Plan(BaseModel):
    version: Literal[1] = 1
    blocks: list[AddressBlock] = []
    spared: list[AddressBlock] = []
    over_cap: int = 0


class _Ground(NamedTuple):
    sites: int
    flows: int
    expires: int
    reason: str


def plan_blocks(
    entries: Iterable[WatchEntry],
    sightings: Iterable[Sighting],
    allowlist: Allowlist,
    lifts: Mapping[Address, int],
    settings: ResponseSettings,
    now: float,
) -> Plan:
    grounds: dict[Address, list[_Ground]] = {}
    for address, ground in _grounds(entries, sightings, settings):
        if ground.expires > now:
            grounds.setdefault(address, []).append(ground)
    blocks, spared = list[AddressBlock](), list[AddressBlock]()
    for address, found in sorted(grounds.items(), key=lambda item: max(item[1]), reverse=True):
        lifted = "the operator lifted it" if lifts.get(address, 0) > now else None
        block = AddressBlock(
            address=address,
            expires=max(ground.expires for ground in found),
            reasons=[ground.reason for ground in found],
            spared=allowlist.reason(address) or lifted,
        )
        (spared if block.spared else blocks).append(block)
    cap = settings.max_blocks
    return Plan(blocks=blocks[:cap], spared=spared[:cap], over_cap=len(blocks[cap:]))


def _grounds(
    entries: Iterable[WatchEntry], sightings: Iterable[Sighting], settings: ResponseSettings
) -> Iterator[tuple[Address, _Ground]]:
    def is_enough(word: Sighting | Evidence) -> bool:
        return word.flows >= settings.min_flows and word.handshakes >= settings.min_handshakes

    for report in sightings if settings.own_alerts else ():
        if is_enough(report) and not report.outbound:
            reason = f"this site's model flagged {report.flows:,} inbound flows"
            yield report.address, _Ground(1, report.flows, report.last + settings.seconds, reason)
    for entry in entries:
        words = list(filter(is_enough, entry.evidence))
        if len(words) >= settings.min_sites:
            expires = min(entry.expires, max(word.last for word in words) + settings.seconds)
            reason = f"on the watch list: {'; '.join(map(str, words))}"
            # The least, since any one site can make its own count as large as it likes.
            yield entry.address, _Ground(len(words), min(word.flows for word in words), expires, reason)
