"""What a follower keeps on disk, so that a restart loses and repeats nothing.

Alerts are saved together with the position that produced them, then sent, then marked as sent. A crash
before the save replays flows that raised nothing yet; a crash after it leaves the alerts to be finished.
"""

import fcntl
import secrets
from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, Field

from tocsin_detector.alerts.open_alerts import SavedAlerts
from tocsin_detector.errors import DetectorError
from tocsin_detector.live.follower import Position
from tocsin_detector.stored import read_stored, write_stored
from tocsin_system.files import write_durably


class FollowState(BaseModel):
    kind: Literal["follow"] = "follow"
    version: Literal[1] = 1
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    progress: Position
    groups: SavedAlerts
    home: list[str]
    lines: list[str]
    mark: int
    """Where in the sink the lines go."""


class StateFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._receipt = path.with_name(f"{path.name}.sent")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = path.with_name(f"{path.name}.lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise DetectorError(f"Another `tocsin detect` is following these logs, with {path}.") from None

    def close(self) -> None:
        self._lock.close()

    def read(self) -> tuple[FollowState, pl.DataFrame | None] | None:
        """The last entry, with only the lines that are not known to be sent, and the hosts' history."""
        if not self.path.exists():
            return None
        entry, history = read_stored(self.path, FollowState, "a follower's state")
        if self._receipt.exists() and self._receipt.read_bytes() == entry.id.encode():
            entry.lines = []
        return entry, history if "host" in history.columns else None

    def write(self, entry: FollowState, history: pl.DataFrame | None) -> None:
        write_stored(self.path, entry, pl.DataFrame({"nothing": [0]}) if history is None else history)

    def note_sent(self, entry: FollowState) -> None:
        write_durably(self._receipt, entry.id.encode())
