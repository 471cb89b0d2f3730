"""Posts what this site has seen and not yet reported."""

import logging
import time
from collections import deque
from collections.abc import Callable

from tocsin_ledger.member.federation import Federation
from tocsin_node.sharing.addresses import Address
from tocsin_node.sharing.batches import BATCH_REPORTS, encrypt_batch
from tocsin_node.sharing.inbox import Inbox
from tocsin_node.sharing.reports import MIN_FLOWS, MOST_ADDRESSES, Sighting
from tocsin_node.sharing.sightings import Sightings

log = logging.getLogger(__name__)

REFRESH_SECONDS = 900
# Inside the contract's limit: a quiet site posts at once, and a busy one at the rate that it can keep up.
_QUICK_BATCHES, _WINDOW_SECONDS, _SPACING_SECONDS = 10, 600, 31


def post_batch(federation: Federation, reports: list[Sighting]) -> None:
    """Encrypts for those who are members at this moment. A batch is never sent twice."""
    federation.poll()
    members = federation.history.members.values()
    recipients = {member.number: member.encryption_key for member in members if member.present}
    blob = federation.ipfs.put(encrypt_batch(reports, federation.addresses, federation.me.number, recipients))
    federation.call("Alerts", "post", blob.hash, blob.cid)


class Publisher:
    """The ledger says what has been reported, so a restart or a rollback loses and repeats nothing."""

    def __init__(
        self, federation: Federation, inbox: Inbox, sightings: Sightings, withheld: Callable[[Address], bool]
    ) -> None:
        self._federation, self._inbox, self._sightings = federation, inbox, sightings
        self._withheld = withheld
        self._sent: deque[tuple[float, list[Sighting]]] = deque()
        """Recent batches, which the ledger may not show yet."""
        self._settled: tuple[object, object] = (None, None)

    def publish_alerts(self) -> None:
        me, now = self._federation.me, time.monotonic()
        seen = self._sightings.read(time.time())
        while self._sent and now - self._sent[0][0] > _WINDOW_SECONDS:
            self._sent.popleft()
        too_soon = len(self._sent) >= _QUICK_BATCHES and now - self._sent[-1][0] < _SPACING_SECONDS
        nothing_new = self._settled[0] is seen and self._settled[1] is self._inbox.says
        if too_soon or nothing_new or not me.present or self._inbox.waiting(me.number):
            return
        if reports := self._news(seen, me.number):
            post_batch(self._federation, reports)
            self._sent.append((time.monotonic(), reports))
            log.info("Reported %d outside address(es).", len(reports))
        else:
            self._settled = (seen, self._inbox.says)

    def _news(self, seen: dict[Address, Sighting], me: int) -> list[Sighting]:
        told = {address: say.report for address, say in self._inbox.says.get(me, {}).items()}
        told |= {report.address: report for _, reports in self._sent for report in reports}
        # Past this many, old reports would drop out of `told` and be sent round and round.
        latest = sorted((r for r in seen.values() if r.flows >= MIN_FLOWS), key=lambda r: -r.last)
        news = [r for r in latest[: MOST_ADDRESSES // 2] if _is_news(r, told.get(r.address))]
        news = [report for report in news if not self._withheld(report.address)]
        return sorted(news, key=lambda report: (report.address in told, -report.flows))[:BATCH_REPORTS]


def _is_news(report: Sighting, told: Sighting | None) -> bool:
    return (
        told is None
        or report.flows >= 2 * told.flows
        or report.handshakes > 2 * told.handshakes
        or report.last >= told.last + REFRESH_SECONDS
    )
