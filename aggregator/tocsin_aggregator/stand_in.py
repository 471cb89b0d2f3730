"""Whose turn it is to stand in for the aggregator."""

from tocsin_ledger.record.history import History
from tocsin_ledger.terms import Phase, Role, sites_of

LONGEST_GRACE = 10.0


def turn(history: History, member: int, among: int) -> int:
    """0 for an aggregator. Others queue behind it in an order that rotates, and move up when it is silent."""
    if history.members[member].role is Role.AGGREGATOR:
        return 0
    queue = sites_of(among | 1 << member)
    latest = history.latest.number if history.latest else 0
    return (queue.index(member) - latest) % len(queue) + _aggregator_is_at_work(history)


def patience(history: History, member: int, among: int) -> float:
    """How long a member leaves a job to those ahead of it. All act within two fifths of a phase."""
    grace = min(history.terms.phase_seconds / 10, LONGEST_GRACE)
    return grace * min(turn(history, member, among), 4)


def _aggregator_is_at_work(history: History) -> bool:
    aggregators = {m.number for m in history.members.values() if m.present and m.role is Role.AGGREGATOR}
    earlier = (r for r in reversed(history.rounds.values()) if r.sums and r.phase is Phase.IDLE)
    last = next(earlier, None)
    return bool(
        aggregators if last is None else aggregators & {opened.member for opened in last.sums.values()}
    )
