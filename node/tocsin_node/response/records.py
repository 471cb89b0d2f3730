"""The blocks in force and the operator's lifts, as files that `tocsin blocks` shares with the processes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, IPvAnyAddress, ValidationError

from tocsin_ledger.errors import LedgerError
from tocsin_ledger.key_files import write_secret
from tocsin_node.response.policy import Plan
from tocsin_node.sharing.addresses import Address

ENFORCERS = ("nftables", "openflow")

_Record = TypeVar("_Record", bound=BaseModel)


class _Lifts(BaseModel):
    version: Literal[1] = 1
    until: dict[IPvAnyAddress, int] = {}


class BlockRecords:
    def __init__(self, state: Path) -> None:
        self._state = state
        self.lifts_file = state / "lifts.json"

    def plan(self, enforcer: str, *, dry_run: bool = False) -> Plan:
        """The last that the enforcer carried out. Its blocks may have expired since."""
        return _read(self._plan_file(enforcer, dry_run), Plan)

    def save_plan(self, enforcer: str, plan: Plan, *, dry_run: bool = False) -> None:
        self._write(self._plan_file(enforcer, dry_run), plan)

    def lifts(self) -> dict[Address, int]:
        return _read(self.lifts_file, _Lifts).until

    def lift(self, addresses: list[Address], until: int, now: float) -> None:
        with self._locked():
            lifts = {address: end for address, end in self.lifts().items() if end > now}
            self._write(self.lifts_file, _Lifts(until=lifts | dict.fromkeys(addresses, until)))

    def _plan_file(self, enforcer: str, dry_run: bool) -> Path:
        return self._state / f"blocks-{enforcer}{'-dry-run' * dry_run}.json"

    def _write(self, path: Path, record: BaseModel) -> None:
        self._state.mkdir(mode=0o700, exist_ok=True)
        write_secret(path, record.model_dump_json().encode())
        owner = self._state.stat()
        if path.stat().st_uid != owner.st_uid:
            # Written under sudo, it would be closed to the node's own user.
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._state.mkdir(mode=0o700, exist_ok=True)
        descriptor = os.open(self._state, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def _read(path: Path, kind: type[_Record]) -> _Record:
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return kind()
    except ValidationError:
        raise LedgerError(f"{path} is damaged, or of another version; delete it.") from None
