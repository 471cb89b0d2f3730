"""What a follower keeps on disk, so that a restart loses and repeats nothing.

Alerts are saved together with the position that produced them and with what changed in the open groups, then
sent, then marked as sent. A crash before the save replays flows that raised nothing yet; a crash after it leaves
the alerts to be finished.
"""

import fcntl
import io
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy
from pydantic import BaseModel
from safetensors import SafetensorError

from tocsin_detector.alerts.judge import Judge
from tocsin_detector.alerts.open_alerts import GroupChanges, OpenAlerts
from tocsin_detector.alerts.sinks import SinkMark
from tocsin_detector.alerts.stream import AlertStream
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows.parsing import parquet
from tocsin_detector.live.follower import Position
from tocsin_detector.live.journal import RecordFile
from tocsin_detector.live.state_v1 import read_v1, receipt_of
from tocsin_system.files import write_durably

_MEMORY_BYTES_A_SECOND = 200_000
_MEMORY_SECONDS = 60


class FollowState(BaseModel):
    progress: Position
    home: list[str]
    lines: Sequence[str]
    mark: SinkMark
    """Where in the sink the lines go."""


class _Save(BaseModel):
    groups: GroupChanges
    state: FollowState | None = None
    """None where the groups go on in the next record."""


class StateFile:
    def __init__(self, path: Path) -> None:
        self.path, self._records = path, RecordFile(path)
        self._memories, self._memories_saved = path.with_name(f"{path.name}.memory"), -np.inf
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = path.with_name(f"{path.name}.lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise DetectorError(
                f"Another `tocsin detect` or `console` is following these logs, with {path}."
            ) from None

    def close(self) -> None:
        self._lock.close()

    def restore(self, stream: AlertStream) -> FollowState | None:
        """Puts the stream as it was. Gives the last state, with only the lines that are not known to be sent."""
        if not self.path.exists():
            self._memories.unlink(missing_ok=True)
            return None
        with self.path.open("rb") as file:
            is_v1 = file.read(len(parquet.MAGIC)) == parquet.MAGIC
        state = self._restore_v1(stream) if is_v1 else self._restore_groups(stream)
        if (keyer := stream.judge.windower.keyer).inferring:
            keyer.home = HomeNetwork.parse(state.home)
        self._read_memories(stream.judge)
        return state

    def write(self, stream: AlertStream, progress: Position, lines: Sequence[str], mark: SinkMark) -> None:
        state = FollowState(
            progress=progress, home=stream.judge.windower.keyer.home.texts, lines=lines, mark=mark
        )
        if not self._records.wants_rewriting:
            self._records.add(_Save(groups=stream.groups.changes(), state=state).model_dump_json().encode())
            return

        def saves() -> Iterator[_Save]:
            yield from (_Save(groups=groups) for groups in stream.groups.whole())
            yield _Save(groups=stream.groups.changes(), state=state)

        self._records.rewrite(save.model_dump_json().encode() for save in saves())
        receipt_of(self.path).unlink(missing_ok=True)

    def note_sent(self) -> None:
        self._records.tick()

    def write_memories(self, judge: Judge, *, now: bool) -> None:
        """They can be large, so they are written rarely. A crash loses some of the past, and no flow or alert."""
        history = judge.windower.history.table
        size = sum(memory.size for memory in judge.memories.values())
        size += 0 if history is None else int(history.estimated_size())
        wait = max(_MEMORY_SECONDS, size / _MEMORY_BYTES_A_SECOND)
        if not now and time.monotonic() < self._memories_saved + wait:
            return
        arrays = {
            f"{name}.{part}": array
            for name, each in judge.memories.items()
            for part, array in each.arrays().items()
        }
        if history is not None:
            history.write_parquet(content := io.BytesIO(), compression="lz4")
            arrays["history"] = np.frombuffer(content.getvalue(), np.uint8)
        write_durably(self._memories, safetensors.numpy.save(arrays), 0o600)
        self._memories_saved = time.monotonic()

    def _restore_groups(self, stream: AlertStream) -> FollowState:
        state = None

        def saves() -> Iterator[GroupChanges]:
            nonlocal state
            for record, sent in self._records.read():
                save = _Save.model_validate_json(record)
                state = save.state.model_copy(update={"lines": []}) if save.state and sent else save.state
                yield save.groups

        try:
            stream.groups = OpenAlerts(stream.names, saves())
        except (ValueError, KeyError):
            state = None
        if state is None:
            raise DetectorError(
                f"{self.path} is not a follower's state, or is damaged or of another version."
            )
        return state

    def _restore_v1(self, stream: AlertStream) -> FollowState:
        old, stream.judge.windower.history.table = read_v1(self.path)
        stream.groups = OpenAlerts(stream.names, [old.groups.upgraded()])
        return FollowState(progress=old.progress, home=old.home, lines=old.lines, mark=SinkMark(old.mark))

    def _read_memories(self, judge: Judge) -> None:
        if not self._memories.exists():
            return
        try:
            arrays = safetensors.numpy.load(self._memories.read_bytes())
            for name, memory in judge.memories.items():
                memory.restore({part: arrays[f"{name}.{part}"] for part in memory.PARTS})
            if "history" in arrays:
                judge.windower.history.table = pl.read_parquet(io.BytesIO(arrays["history"].tobytes()))
        except (SafetensorError, KeyError, ValueError, pl.exceptions.PolarsError) as error:
            raise DetectorError(
                f"{self._memories} is damaged; delete it, and the detector starts afresh."
            ) from error
        self._memories_saved = time.monotonic()
