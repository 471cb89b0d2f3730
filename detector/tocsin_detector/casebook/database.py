"""The casebook's file. Several processes may have it open: the console, `tocsin verdict`, a detector and the node."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tocsin_detector.errors import DetectorError

VERSION = 2
_APPLICATION = int.from_bytes(b"Tcsn")
_WAIT_SECONDS = 30


def _counted(row: str, change: int) -> str:
    return f"""
    INSERT INTO tallies VALUES ({row}.host, {row}.state, {row}.category, {row}.points, {change})
        ON CONFLICT DO UPDATE SET count = count + {change};
    INSERT INTO counters VALUES ({row}.state, {change}) ON CONFLICT DO UPDATE SET count = count + {change};"""


# No page may count or sort the alerts, so triggers keep the counts and each list has its index.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    host TEXT NOT NULL,
    state TEXT NOT NULL,  -- open, confirmed, dismissed, or silenced by the dismissal of its like
    category TEXT NOT NULL,
    points INTEGER NOT NULL,
    last REAL NOT NULL,  -- when its last flow ended, but no later than it was stored
    flows INTEGER NOT NULL,
    likeness INTEGER,  -- a hash of the rule that would silence it
    stored REAL NOT NULL
);
CREATE INDEX IF NOT EXISTS by_state ON alerts (state, last);
CREATE INDEX IF NOT EXISTS by_host ON alerts (host, last);
CREATE INDEX IF NOT EXISTS by_tally ON alerts (host, state, category, points, last);
CREATE INDEX IF NOT EXISTS by_likeness ON alerts (likeness, state);
CREATE INDEX IF NOT EXISTS by_age ON alerts (stored);
CREATE TABLE IF NOT EXISTS events (
    number INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE,
    line BLOB NOT NULL  -- its latest EVE line, through zlib
);
CREATE TABLE IF NOT EXISTS verdicts (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    number INTEGER NOT NULL UNIQUE REFERENCES alerts ON DELETE CASCADE,
    label TEXT NOT NULL,
    rule TEXT,  -- what a dismissal silences, as JSON
    note TEXT NOT NULL,
    given REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS tallies (
    host TEXT, state TEXT, category TEXT, points INTEGER, count INTEGER NOT NULL,
    PRIMARY KEY (host, state, category, points)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS hosts (host TEXT PRIMARY KEY, rank REAL NOT NULL, last REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_rank ON hosts (rank);
CREATE INDEX IF NOT EXISTS by_last ON hosts (last);
-- The alerts in each state, and how often the alerts and the verdicts have changed.
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON alerts BEGIN {_counted("new", 1)} END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON alerts BEGIN {_counted("old", -1)} END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE ON alerts BEGIN {_counted("old", -1)} {_counted("new", 1)} END;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""


@contextmanager
def transaction(path: Path, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Readers see one moment, and never wait for a writer."""
    try:
        if writing:
            # It holds addresses. SQLite gives its side files the same mode.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        address = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as connection:
            _prepare(connection, path)
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise DetectorError(f"{path} cannot be used as a casebook: {error}.") from error


def revision_of(path: Path | None) -> int:
    """It changes whenever a verdict does, or an alert that has one."""
    return next((count for (count,) in _rows(path, "SELECT count FROM counters WHERE name = 'verdicts'")), 0)


def labels_in(path: Path) -> list[tuple[bytes, str]]:
    """Each judged alert's EVE line and label, the oldest verdict first."""
    rows = _rows(path, "SELECT line, label FROM verdicts JOIN events USING (number) ORDER BY place")
    return [(zlib.decompress(line), label) for line, label in rows]


def rules_in(path: Path | None) -> list[str]:
    return [rule for (rule,) in _rows(path, "SELECT DISTINCT rule FROM verdicts WHERE rule IS NOT NULL")]


def _rows(path: Path | None, query: str) -> list[Any]:
    if path is None or not path.exists():
        return []
    with transaction(path) as connection:
        return connection.execute(query).fetchall()


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript(_SCHEMA)
    elif (application, version) != (_APPLICATION, VERSION):
        raise DetectorError(f"{path} is not a casebook, or is one of another version.")
    connection.execute("PRAGMA foreign_keys = ON")
