"""The watch list, as a function of the reports, the trust on the ledger and the time. No I/O.

1. A report counts while its sender is a present site, not excluded, with at least MIN_TRUST.
2. It counts until LIFETIME_SECONDS after its last flow, which cannot be later than its posting.
3. Each site has one say on an address, its latest, and a say on its latest MOST_ADDRESSES addresses only.
4. An address is listed while the trust of those sites adds up to QUORUM, which no one site can hold.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import AlertsPosting
from tocsin_ledger.rules import newcomer
from tocsin_ledger.terms import TRUST_SCALE, Role
from tocsin_node.sharing.addresses import Address
from tocsin_node.sharing.reports import LIFETIME_SECONDS, MOST_ADDRESSES, Sighting

MIN_TRUST = TRUST_SCALE // 2
QUORUM = TRUST_SCALE * 12 // 10
MOST_LISTED = 10_000


@dataclass(frozen=True, slots=True)
class Say:
    posting: AlertsPosting
    report: Sighting

    @property
    def seen(self) -> int:
        return min(self.report.last, self.posting.time)


@dataclass(frozen=True)
class Listing:
    address: Address
    trust: int
    expires: int
    """When too few of its reports will still count. No single site can put that off."""
    says: tuple[Say, ...]
    """The latest first."""


def trusted_sites(history: History) -> dict[int, int]:
    """The trust of each site whose reports count."""
    levels, excluded = history.trust.levels, history.trust.excluded
    trust = {
        number: levels[number] if number < len(levels) else newcomer().trust
        for number, member in history.members.items()
        if member.present and member.role is Role.SITE and not excluded >> number & 1
    }
    return {number: level for number, level in trust.items() if level >= MIN_TRUST}


def latest_says(batches: Sequence[tuple[AlertsPosting, Sequence[Sighting]]]) -> dict[Address, Say]:
    """From one site's batches, in the order of the chain."""
    says: dict[Address, Say] = {}
    for posting, reports in reversed(batches):
        for report in reports:
            if len(says) == MOST_ADDRESSES:
                return says
            if report.address not in says:
                says[report.address] = Say(posting, report)
    return says


def derive(says: Mapping[int, Mapping[Address, Say]], trust: Mapping[int, int], now: float) -> list[Listing]:
    """The best-attested first."""
    by_address = defaultdict(list)
    for site in sorted(says.keys() & trust.keys()):
        for address, say in says[site].items():
            by_address[address].append(say)
    listings = [
        listing
        for address, said in by_address.items()
        if len(said) > 1 and (listing := _listing(address, said, trust, now))
    ]
    return sorted(listings, key=lambda each: (-each.trust, -each.expires, each.address.packed))[:MOST_LISTED]


def _listing(address: Address, says: Iterable[Say], trust: Mapping[int, int], now: float) -> Listing | None:
    live = sorted((say for say in says if say.seen + LIFETIME_SECONDS > now), key=lambda say: -say.seen)
    totals = list(accumulate(trust[say.posting.member] for say in live))
    deciding = next((say for say, total in zip(live, totals, strict=True) if total >= QUORUM), None)
    if deciding is None:
        return None
    return Listing(address, totals[-1], deciding.seen + LIFETIME_SECONDS, tuple(live))
