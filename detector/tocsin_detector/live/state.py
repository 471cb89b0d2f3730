"""What a follower keeps on disk, so that a restart loses and repeats nothing.

Alerts are saved together with the position that produced them, then sent, then marked as sent. A crash
before the save replays flows that raised nothing yet; a crash after it leaves the alerts to be finished.
"""

import fcntl
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import polars as pl
import safetensors.numpy
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from tocsin_detector.alerts.open_alerts import SavedAlerts
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.memory import Memory
from tocsin_detector.live.follower import Position
from tocsin_detector.stored import read_stored, write_stored
from tocsin_system.files import write_durably

_MEMORY_BYTES_A_SECOND = 250_000


class FollowState(BaseModel):
    kind: Literal["follow"] = "follow"
    version: Literal[1, 2] = 2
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
        self._memories, self._memories_due = path.with_name(f"{path.name}.memory"), 0.0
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

    def read_memories(self, memories: Mapping[str, Memory]) -> None:
        if not self._memories.exists():
            return
        try:
            arrays = safetensors.numpy.load(self._memories.read_bytes())
            for name, memory in memories.items():
                memory.restore({part: arrays[f"{name}.{part}"] for part in memory.PARTS})
        except (SafetensorError, KeyError, ValueError) as error:
            raise DetectorError(
                f"{self._memories} is damaged; delete it, and the detector starts afresh."
            ) from error

    def write_memories(self, memories: Mapping[str, Memory], *, now: bool) -> None:
        """They can be large, so they are written rarely. A crash loses some of the past, and no flow or alert."""
        if now or time.monotonic() >= self._memories_due:
            arrays = {
                f"{name}.{part}": array
                for name, each in memories.items()
                for part, array in each.arrays().items()
            }
            write_durably(self._memories, content := safetensors.numpy.save(arrays), 0o600)
            self._memories_due = time.monotonic() + len(content) / _MEMORY_BYTES_A_SECOND

    def note_sent(self, entry: FollowState) -> None:
        write_durably(self._receipt, entry.id.encode())
