"""A gateway's devices on disk: each one's key, and what the gateway remembers of it."""

import re
import secrets
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tocsin_ledger.governance.documents import Document
from tocsin_ledger.governance.group_names import GROUP_NAME, GROUP_RULE
from tocsin_ledger.key_files import read_key, write_key, write_secret
from tocsin_node.devices.errors import DeviceError

MAX_DEVICES = 256
FIRST_TRUST = 0.6


class DevicePass(Document):
    """All that a device needs. It is secret."""

    noun = "a device's pass"

    version: Literal[1] = 1
    name: Annotated[str, Field(pattern=GROUP_NAME)]
    host: Annotated[str, Field(pattern=r"^[A-Za-z0-9.:-]{1,253}$")]
    port: Annotated[int, Field(ge=1, le=65535)]
    key: Annotated[bytes, Field(min_length=32, max_length=32, repr=False)]


class DeviceRecord(Document):
    noun = "a device's record"

    version: Literal[1] = 1
    counter: int = 0
    """The highest that the device has used. No message is taken twice, even over a restart."""
    trust: float = Field(default=FIRST_TRUST, ge=0, le=1)
    round: int | None = None
    """The last in which its update was screened."""
    dropped: str | None = None
    """Why that update was left out, if it was."""


class Enrolment:
    """Reads the disk each time, so that a running node sees a device come or go at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.key") if re.fullmatch(GROUP_NAME, path.stem))

    def new_key(self, name: str) -> bytes:
        """A key for a device that may be enrolled. Nothing is written."""
        if self._path(name, ".key").exists():
            raise DeviceError(f"{name} is already enrolled; to replace its key, remove it first.")
        if len(self.names()) >= MAX_DEVICES:
            raise DeviceError(f"A gateway takes at most {MAX_DEVICES} devices.")
        return secrets.token_bytes(32)

    def enrol(self, name: str, key: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self.keep(name, DeviceRecord())
        write_key(self._path(name, ".key"), key)

    def remove(self, name: str) -> None:
        if name not in self.names():
            raise DeviceError(f"No device is called {name}; `tocsin device list` shows them.")
        self._path(name, ".key").unlink()
        self._path(name, ".json").unlink(missing_ok=True)

    def key(self, name: str) -> bytes:
        try:
            return read_key(self._path(name, ".key"))
        except FileNotFoundError:
            raise DeviceError(f"No device is called {name}.") from None

    def record(self, name: str) -> DeviceRecord:
        try:
            return DeviceRecord.read(self._path(name, ".json"))
        except FileNotFoundError:
            # To start again from nothing would let in every message ever sent.
            raise DeviceError(
                f"The record of {name} is lost; remove the device and enrol it again."
            ) from None

    def keep(self, name: str, record: DeviceRecord) -> None:
        write_secret(self._path(name, ".json"), record.to_bytes())

    def _path(self, name: str, suffix: str) -> Path:
        if not re.fullmatch(GROUP_NAME, name):
            raise DeviceError(f"A device's name takes {GROUP_RULE}.")
        return self._folder / (name + suffix)
