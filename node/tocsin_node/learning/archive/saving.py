"""What is kept of an archive across restarts."""

import logging
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from tocsin_detector.features.home_network import HomeNetwork
from tocsin_node.learning.archive.archive import LogArchive
from tocsin_node.learning.archive.cache import CacheFile, packed, unpacked
from tocsin_node.learning.archive.catalogue import Catalogue
from tocsin_node.learning.archive.labels import Statement

log = logging.getLogger(__name__)

_MEMORY_BYTES_A_SECOND = 50_000


class _Header(BaseModel):
    catalogue: Catalogue
    statements: list[Statement]
    home: list[str]


class ArchiveState:
    """The window and the places that it covers are one file, so that a crash can neither lose nor repeat a flow.
    What the model remembers of pairs and hosts is larger and matters less, so it is saved less often."""

    def __init__(self, directory: Path, conditions: str) -> None:
        # Addresses are kept as polars hashes them, which may change with its version.
        conditions = f"{version('tocsin')} {version('polars')} {conditions}"
        self._directory = directory
        self._window = CacheFile(directory / "traffic.cache", conditions)
        self._memories = CacheFile(directory / "traffic.memory", conditions)
        self._saved_header, self._remembered_flows, self._memories_due = "", 0, 0.0

    def restore(self, archive: LogArchive) -> None:
        if not (arrays := self._window.read()):
            return
        try:
            header = _Header.model_validate_json(arrays["header"].tobytes())
        except (KeyError, ValidationError):
            return
        archive.catalogue, archive.statements = header.catalogue, header.statements
        archive.labels.labeller.alerts = unpacked(arrays["alerts"])
        archive.window.newest.restore(unpacked(arrays["flows"]))
        archive.window.present.keyer.home = HomeNetwork.parse(header.home)
        self._saved_header = header.model_dump_json()
        if arrays := self._memories.read():
            for name, memory in archive.window.present.behaviour.memories.items():
                memory.restore({part: arrays[f"{name}.{part}"] for part in memory.PARTS})

    def save(self, archive: LogArchive) -> None:
        """Only a node makes the directory, so that a check by another user leaves none that the node cannot use."""
        if self._directory.is_dir():
            try:
                self._save(archive)
            except OSError as error:
                log.error("Cannot save what was read of the logs, so a restart will read it again. %s", error)

    def _save(self, archive: LogArchive) -> None:
        present = archive.window.present
        home = present.keyer.home.texts
        header = _Header(
            catalogue=archive.catalogue, statements=archive.statements, home=home
        ).model_dump_json()
        if header != self._saved_header:
            tables = {"flows": archive.window.newest.table(), "alerts": archive.labels.labeller.alerts}
            arrays = {name: packed(table) for name, table in tables.items()}
            self._window.write(arrays | {"header": np.frombuffer(header.encode(), np.uint8)})
            self._saved_header = header
        if archive.flows_read != self._remembered_flows and time.monotonic() >= self._memories_due:
            memories = present.behaviour.memories.items()
            arrays = {
                f"{name}.{part}": array for name, each in memories for part, array in each.arrays().items()
            }
            self._memories_due = time.monotonic() + self._memories.write(arrays) / _MEMORY_BYTES_A_SECOND
            self._remembered_flows = archive.flows_read
