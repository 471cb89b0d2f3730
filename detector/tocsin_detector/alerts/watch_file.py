"""What every reader of `watchlist.json` relies on. The node's own fields come on top."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, IPvAnyAddress, ValidationError

from tocsin_detector.errors import DetectorError

_MOST_BYTES = 32 << 20


class Watched(BaseModel):
    address: IPvAnyAddress
    expires: float
    sites: int = Field(ge=0, lt=2**16)


class WatchFile(BaseModel):
    version: Literal[1]
    entries: Sequence[Watched]

    @classmethod
    def read(cls, path: Path) -> Self:
        """No file is an empty list: the node writes none until there is something to watch."""
        if not path.exists() and path.parent.is_dir():
            return cls(version=1, entries=[])
        if path.stat().st_size > _MOST_BYTES:
            raise DetectorError(f"{path} is larger than a watch list may be ({_MOST_BYTES >> 20} MiB).")
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise DetectorError(
                f"{path} is not a watch list of version 1; the node writes it again."
            ) from None
