"""What a worker on another machine must share with this one: code, libraries and files."""

import hashlib
import platform
import socket
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from tocsin_detector.errors import DetectorError

_PACKAGES = (
    "tocsin_cli",
    "tocsin_detector",
    "tocsin_ledger",
    "tocsin_node",
    "tocsin_sealing",
    "tocsin_system",
)
_END_BYTES = 1 << 20


class Needs(BaseModel):
    versions: dict[str, str]
    files: dict[Path, str]

    @classmethod
    def of(cls, paths: Iterable[Path]) -> Self:
        return cls(versions=_versions(), files={path.absolute(): _fingerprint(path) for path in paths})

    def check(self) -> None:
        worker = f"A worker on {socket.gethostname()}"
        for name, wanted in self.versions.items():
            if (found := _versions().get(name)) != wanted:
                raise DetectorError(
                    f"{worker} has {name} {found}, not {wanted}; install the same and restart it."
                )
        for path, wanted in self.files.items():
            try:
                found = _fingerprint(path)
            except OSError as error:
                raise DetectorError(
                    f"{worker} cannot read {path} ({error.strerror}); each needs the files at the same paths."
                ) from error
            if found != wanted:
                raise DetectorError(
                    f"{worker} has other content in {path}, or the file is still being written."
                )


@cache
def _versions() -> dict[str, str]:
    """Two checkouts can bear one version number, so Tocsin's source counts too."""
    source = hashlib.sha256()
    for spec in filter(None, map(find_spec, _PACKAGES)):
        for path in sorted(Path(str(spec.origin)).parent.rglob("*.py")):
            source.update(path.read_bytes())
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor} on {platform.machine()}",
        "Tocsin": f"{version('tocsin')} (source {source.hexdigest()[:8]})",
        **{name: version(name).partition("+")[0] for name in ("numpy", "polars", "torch")},
    }


def _fingerprint(path: Path) -> str:
    """The size and both ends: to hash it all, one machine would have to read every log."""
    status = path.stat()
    if not path.is_file():
        raise DetectorError(f"{path} is not a plain file, so a cluster's workers cannot read it.")
    return f"{status.st_size} {_ends(path, status.st_size, status.st_ctime_ns)}"


@lru_cache(maxsize=4096)
def _ends(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        ends = hashlib.sha256(file.read(_END_BYTES))
        file.seek(max(size - _END_BYTES, file.tell()))
        ends.update(file.read(_END_BYTES))
    return ends.hexdigest()
