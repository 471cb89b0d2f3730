"""All that changes a casebook: new alerts, verdicts and their undoing, and retention."""

import hashlib
import sqlite3
import time
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tocsin_detector.alerts.alert import UNFAMILIAR, WATCHED
from tocsin_detector.alerts.sinks import Sink
from tocsin_detector.alerts.suppression import Rule
from tocsin_detector.casebook.database import transaction
from tocsin_detector.casebook.entry import CaseEntry
from tocsin_detector.casebook.risk import rank_hosts
from tocsin_detector.errors import DetectorError
from tocsin_detector.flows.schema import ATTACK, BENIGN
from tocsin_detector.kinds import SUSPICIOUS

LONGEST_NOTE = 500
SHORTEST_ID = 6
_AT_ONCE = 1000
"""Alerts in one transaction, so that a verdict never waits long."""
_DAY = 86_400
_UNJUDGED = "+state IN ('open', 'silenced')"


@dataclass(frozen=True)
class VerdictEffect:
    entry: CaseEntry
    state: str
    label: str | None
    rule: Rule | None
    others: int
    """How many other alerts it silenced, or opened again."""


class Casebook(Sink):
    """It takes EVE lines. One that comes twice changes nothing, so a follower may repeat itself after a crash."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, lines: Sequence[str]) -> None:
        for start in range(0, max(len(lines), 1), _AT_ONCE):
            entries = [(CaseEntry.parse(line), line) for line in lines[start : start + _AT_ONCE]]
            with transaction(self.path, writing=True) as connection:
                _changed(connection, [_put(connection, entry, line) for entry, line in entries])

    def find(self, start: str) -> str | None:
        """The id that starts so."""
        if len(start) < SHORTEST_ID or not self.path.exists():
            return None
        with transaction(self.path) as connection:
            query = "SELECT id FROM alerts WHERE id >= ?1 AND id < ?1 || '~' LIMIT 2"
            found = [str(name) for (name,) in connection.execute(query, (start,))]
        if len(found) > 1:
            raise DetectorError(f"Several alerts' ids start with {start}; give more of it.")
        return found[0] if found else None

    def judge(self, alert_id: str, label: str | None, note: str = "") -> VerdictEffect:
        """BENIGN dismisses, any other label confirms, and None takes a verdict back."""
        if len(note) > LONGEST_NOTE:
            raise DetectorError(f"A note may have up to {LONGEST_NOTE} characters.")
        with transaction(self.path, writing=True) as connection:
            query = "SELECT number, likeness, line FROM alerts JOIN events USING (number) WHERE id = ?"
            if not (row := connection.execute(query, (alert_id,)).fetchone()):
                raise DetectorError(f"There is no alert {alert_id}.")
            number, entry = row["number"], CaseEntry.parse(zlib.decompress(row["line"]))
            like = entry.like()
            rule, likeness = like if label == BENIGN else None, _likeness(like)
            if label == ATTACK and entry.tocsin.category not in (SUSPICIOUS, UNFAMILIAR, WATCHED):
                label = entry.tocsin.category
            connection.execute("DELETE FROM verdicts WHERE number = ?", (number,))
            if label:
                verdict = (number, label, rule and rule.model_dump_json(), note, time.time())
                connection.execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?)", verdict)
            state = "dismissed" if label == BENIGN else "confirmed" if label else "open"
            change = "UPDATE alerts SET state = ?, likeness = ? WHERE number = ?"
            connection.execute(change, (state, likeness, number))
            others = [each for key in {row["likeness"], likeness} for each in _settle_like(connection, key)]
            if any(other == number for other, _ in others):
                state = "silenced"
            _changed(connection, [entry.host, *(host for _, host in others)], verdicts=True)
        return VerdictEffect(entry, state, label, rule, sum(other != number for other, _ in others))

    def tidy(self, *, days: float, most: int, verdict_days: float | None = None) -> None:
        """Days count from when an alert was last written, so that old logs can be looked into. An alert with a
        verdict stays as long as the verdict does."""
        now = time.time()
        if verdict_days is not None:
            with transaction(self.path, writing=True) as connection:
                old = "SELECT number FROM verdicts WHERE given < ?"
                query = f"DELETE FROM alerts WHERE number IN ({old}) RETURNING host, likeness"
                if gone := connection.execute(query, (now - verdict_days * _DAY,)).fetchall():
                    hosts = [host for _, key in gone for _, host in _settle_like(connection, key)]
                    _changed(connection, [*hosts, *(host for host, _ in gone)], verdicts=True)
        while True:
            with transaction(self.path, writing=True) as connection:
                query = "SELECT total(count) FROM counters WHERE name IN ('open', 'silenced')"
                excess = int(connection.execute(query).fetchone()[0]) - most
                limits = (now, min(excess, _AT_ONCE)) if excess > 0 else (now - days * _DAY, _AT_ONCE)
                old = f"SELECT number FROM alerts WHERE stored <= ? AND {_UNJUDGED} ORDER BY stored LIMIT ?"
                query = f"DELETE FROM alerts WHERE number IN ({old}) RETURNING host"
                if not (hosts := [host for (host,) in connection.execute(query, limits)]):
                    return
                _changed(connection, hosts)


def _put(connection: sqlite3.Connection, entry: CaseEntry, line: str) -> str:
    details, now = entry.tocsin, time.time()
    query = "SELECT state, flows, likeness FROM alerts WHERE id = ?"
    known = connection.execute(query, (details.alert_id,)).fetchone()
    if known and known["flows"] >= details.flow_count:
        return entry.host
    if known and known["state"] in ("confirmed", "dismissed"):
        # A dismissal goes on silencing what the analyst saw, however the alert has grown since.
        state, likeness = known["state"], known["likeness"]
        _count(connection, "verdicts")
    else:
        state = _unjudged_state(connection, likeness := _likeness(entry.like()))
    last = min(details.end.timestamp(), now) if details.end else now
    values = (state, details.category, entry.points, last, details.flow_count, likeness, now)
    ((number,),) = connection.execute(
        "INSERT INTO alerts VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE SET "
        "(state, category, points, last, flows, likeness, stored) = (?3, ?4, ?5, ?6, ?7, ?8, ?9) RETURNING number",
        (details.alert_id, entry.host, *values),
    )
    connection.execute("REPLACE INTO events VALUES (?, ?)", (number, zlib.compress(line.encode())))
    return entry.host


def _likeness(rule: Rule | None) -> int | None:
    digest = rule and hashlib.blake2b(rule.model_dump_json().encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True) if digest else None


def _unjudged_state(connection: sqlite3.Connection, likeness: int | None) -> str:
    query = "SELECT 1 FROM alerts WHERE likeness = ? AND state = 'dismissed'"
    return "silenced" if connection.execute(query, (likeness,)).fetchone() else "open"


def _settle_like(connection: sqlite3.Connection, likeness: int | None) -> list[tuple[int, str]]:
    """Gives the number and host of each alert that this silences or opens."""
    state = _unjudged_state(connection, likeness)
    return connection.execute(
        "UPDATE alerts SET state = ? WHERE likeness = ? AND state = ? RETURNING number, host",
        (state, likeness, "open" if state == "silenced" else "silenced"),
    ).fetchall()


def _changed(connection: sqlite3.Connection, hosts: Iterable[str], *, verdicts: bool = False) -> None:
    if hosts := set(hosts):
        rank_hosts(connection, hosts)
        _count(connection, "alerts")
    if verdicts:
        _count(connection, "verdicts")


def _count(connection: sqlite3.Connection, name: str) -> None:
    connection.execute(
        "INSERT INTO counters VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1", (name,)
    )
