"""A host's risk: the points of its gravest alert of each category, halved for every two weeks since.

All risks fade alike, so their order never changes with time. A host's `rank` is the logarithm of its risk as of
1970, which an index can hold.
"""

import math
import sqlite3
from collections.abc import Iterable

HALF_LIFE_SECONDS = 14 * 86_400
CONFIRMED_POINTS = 100
NO_RISK = -1e9

_TALLIES = """
SELECT state, category, points, (
    SELECT max(last) FROM alerts a
    WHERE (a.host, a.state, a.category, a.points) = (t.host, t.state, t.category, t.points)
) FROM tallies t WHERE host = ?
"""


def rank_hosts(connection: sqlite3.Connection, hosts: Iterable[str]) -> None:
    for host in set(hosts):
        connection.execute("DELETE FROM tallies WHERE host = ? AND count = 0", (host,))
        if not (tallies := connection.execute(_TALLIES, (host,)).fetchall()):
            connection.execute("DELETE FROM hosts WHERE host = ?", (host,))
            continue
        ranks: dict[str, float] = {}
        for state, category, points, last in tallies:
            if points := {"open": points, "confirmed": CONFIRMED_POINTS}.get(state):
                ranks[category] = max(
                    ranks.get(category, NO_RISK), math.log2(points) + last / HALF_LIFE_SECONDS
                )
        top = max(ranks.values(), default=NO_RISK)
        rank = top + math.log2(sum(2 ** (each - top) for each in ranks.values()) or 1)
        connection.execute(
            "REPLACE INTO hosts VALUES (?, ?, ?)", (host, rank, max(row[3] for row in tallies))
        )


def risk_at(rank: float, moment: float) -> float:
    return float(2 ** (rank - moment / HALF_LIFE_SECONDS))
