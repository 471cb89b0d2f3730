"""A file of arrays that only its owner can read, and that is either exactly as it was written or ignored."""

import hashlib
import io
import logging
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from tocsin_system.files import replacing

log = logging.getLogger(__name__)

_DRAFT_SECONDS = 600


class CacheFile:
    def __init__(self, path: Path, conditions: str) -> None:
        """What was written under other `conditions` is ignored too."""
        self.path, self._conditions = path, hashlib.sha256(conditions.encode()).digest()

    def read(self) -> dict[str, np.ndarray] | None:
        try:
            with self.path.open("rb") as file:
                conditions, digest, content = file.read(32), file.read(32), file.read()
        except FileNotFoundError:
            return None
        except OSError as error:
            log.warning("Cannot read %s, so it is made anew: %s.", self.path, error.strerror)
            return None
        if hashlib.sha256(conditions + hashlib.sha256(content).digest()).digest() != digest:
            log.warning("%s is damaged, so it is made anew.", self.path)
        elif conditions != self._conditions:
            log.info("The settings or Tocsin's version have changed, so %s is made anew.", self.path)
        else:
            return safetensors.numpy.load(content)
        return None

    def write(self, arrays: Mapping[str, np.ndarray]) -> int:
        """Gives the size."""
        # A process that is killed while it writes leaves its draft.
        for draft in self.path.parent.glob(f".{self.path.name}.*"):
            if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()
        content = safetensors.numpy.save(dict(arrays))
        digest = hashlib.sha256(self._conditions + hashlib.sha256(content).digest()).digest()
        with replacing(self.path, 0o600) as file:
            file.writelines([self._conditions, digest, content])
        return len(content)


def packed(table: pl.DataFrame) -> np.ndarray:
    content = io.BytesIO()
    table.write_ipc(content, compression="zstd")
    return np.frombuffer(content.getbuffer(), np.uint8)


def unpacked(array: np.ndarray) -> pl.DataFrame:
    return pl.read_ipc(array.tobytes())
