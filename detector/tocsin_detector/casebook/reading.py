"""What the console shows of a casebook. Each answer walks an index, so it takes no longer as alerts pile up."""

import sqlite3
import zlib
from collections import Counter
from dataclasses import dataclass

from tocsin_detector.alerts.suppression import Rule
from tocsin_detector.casebook.entry import CaseEntry
from tocsin_detector.casebook.risk import risk_at

STATES = ("open", "confirmed", "dismissed", "silenced")
PAGE = 50
_CASES = "SELECT * FROM alerts JOIN events USING (number) LEFT JOIN verdicts USING (number)"


@dataclass(frozen=True)
class AlertCase:
    number: int
    id: str
    state: str
    last: float
    likeness: int | None
    line: bytes
    entry: CaseEntry
    label: str | None
    rule: Rule | None
    note: str | None
    given: float | None

    @property
    def first(self) -> float:
        return min(start.timestamp(), self.last) if (start := self.entry.tocsin.start) else self.last


@dataclass(frozen=True)
class HostRisk:
    address: str
    risk: float
    last: float
    states: Counter[str]
    categories: list[str]
    """Of its open and confirmed alerts, the gravest first."""


class CaseReader:
    """A list holds one more than a page if there is a next page."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self.counts: Counter[str] = Counter(dict(self._run("SELECT * FROM counters").fetchall()))
        self.latest: float | None = self._run("SELECT max(last) FROM hosts").fetchone()[0]
        """Risks are as of this moment, so that old logs rank as they would have."""

    def hosts(self, skip: int = 0, start: str = "") -> list[HostRisk]:
        """By risk, or those whose address starts so."""
        order = "WHERE host >= ?3 AND host < ?3 || '~' ORDER BY host" if start else "ORDER BY rank DESC"
        values = (PAGE + 1, skip, start)[: 3 if start else 2]
        hosts = self._run(f"SELECT host FROM hosts {order} LIMIT ?1 OFFSET ?2", values).fetchall()
        return [found for (host,) in hosts if (found := self.host(host))]

    def host(self, address: str) -> HostRisk | None:
        if not (row := self._run("SELECT * FROM hosts WHERE host = ?", (address,)).fetchone()):
            return None
        query = "SELECT * FROM tallies WHERE host = ? ORDER BY state = 'confirmed' DESC, points DESC"
        tallies, states = self._run(query, (address,)).fetchall(), Counter[str]()
        for tally in tallies:
            states[tally["state"]] += tally["count"]
        categories = dict.fromkeys(tally["category"] for tally in tallies if tally["state"] in STATES[:2])
        return HostRisk(
            address, risk_at(row["rank"], self.latest or 0), row["last"], states, list(categories)
        )

    def in_state(self, state: str, before: tuple[float, int]) -> list[AlertCase]:
        return self._newest("state", state, before)

    def of_host(self, address: str, before: tuple[float, int]) -> list[AlertCase]:
        return self._newest("host", address, before)

    def alert(self, alert_id: str) -> AlertCase | None:
        return next(iter(self._cases("WHERE id = ?", alert_id)), None)

    def dismissal_of(self, case: AlertCase) -> AlertCase | None:
        """Another alert, whose dismissal silences this one's like."""
        where = "WHERE likeness = ? AND state = 'dismissed' AND number != ? LIMIT 1"
        return next(iter(self._cases(where, case.likeness, case.number)), None)

    def _newest(self, column: str, value: str, before: tuple[float, int]) -> list[AlertCase]:
        # Alerts may end at the same moment, and a page must not lose or repeat any of them.
        newest = f"WHERE {column} = ? AND {{}} ORDER BY last DESC, number DESC LIMIT {PAGE + 1}"
        cases = self._cases(newest.format("last = ? AND number < ?"), value, *before)
        return (cases + self._cases(newest.format("last < ?"), value, before[0]))[: PAGE + 1]

    def _cases(self, where: str, *values: object) -> list[AlertCase]:
        return [
            AlertCase(
                **{
                    name: row[name]
                    for name in ("number", "id", "state", "last", "likeness", "label", "note", "given")
                },
                line=(line := zlib.decompress(row["line"])),
                entry=CaseEntry.parse(line),
                rule=Rule.model_validate_json(row["rule"]) if row["rule"] else None,
            )
            for row in self._run(f"{_CASES} {where}", values)
        ]
