"""How long a phase has run, and whose turn it is to stand in for the aggregator."""

import time

from tocsin_ledger.history import History
from tocsin_ledger.records import Phase, Role, Round
from tocsin_ledger.rules import sites_of


class PhaseClock:
    """An idle chain's time stands still, so age comes from this host: by its calendar clock, or, should
    that lag the chain, by how long it has seen the phase."""

    def __init__(self) -> None:
        self._moment: tuple[int, Phase, int] | None = None
        self._seen = 0.0

    def age(self, round_: Round) -> float:
        """Seconds since the phase opened, or since the round ended."""
        began = round_.ended_at if round_.phase is Phase.IDLE else round_.opened_at[round_.phase]
        if (moment := (round_.number, round_.phase, began)) != self._moment:
            self._moment, self._seen = moment, time.monotonic()
        # Timestamps are rounded down to the second.
        return max(time.monotonic() - self._seen, time.time() - began - 1)


def turn(history: History, member: int, among: int) -> int:
    """0 for an aggregator. Others queue behind it in an order that rotates, and move up when it is silent."""
    if history.members[member].role is Role.AGGREGATOR:
        return 0
    queue = sites_of(among | 1 << member)
    latest = history.latest.number if history.latest else 0
    return (queue.index(member) - latest) % len(queue) + _aggregator_is_at_work(history)


def _aggregator_is_at_work(history: History) -> bool:
    aggregators = {m.number for m in history.members.values() if m.present and m.role is Role.AGGREGATOR}
    earlier = (r for r in reversed(history.rounds.values()) if r.openings and r.phase is Phase.IDLE)
    last = next(earlier, None)
    return bool(aggregators if last is None else aggregators & last.openings.keys())
