"""All that an audit remembers at the end of a block. Its size does not grow with the number of rounds."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tocsin_ledger.audit.report import Findings
from tocsin_ledger.bundle import Head
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.governance.documents import first_problem
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Key, Member, ModelRecord, Round
from tocsin_ledger.rules.v1.replay import Contracts
from tocsin_ledger.terms import Addresses
from tocsin_system.files import write_durably

MAX_PROGRESS_BYTES = 2**25


class Snapshot(BaseModel):
    """The part of a `History` that later events and their checks build on."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    charter: Charter
    members: dict[int, Member]
    keys: dict[int, Key]
    model: ModelRecord
    latest: Round | None


class AuditProgress(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_bytes="hex", val_json_bytes="hex")

    version: Literal[1] = 1
    addresses: Addresses
    head: Head | None = None
    rounds: int = 0
    models: int = 0
    weights: bytes | None = None
    """The latest model's checkpoint."""
    rosters: set[int] = Field(default_factory=set)
    findings: Findings = Field(default_factory=Findings)
    notes: Findings = Field(default_factory=Findings)
    contracts: Contracts = Field(default_factory=Contracts)
    snapshot: Snapshot | None = None

    @classmethod
    def read(cls, path: Path, addresses: Addresses) -> Self:
        with path.open("rb") as file:
            try:
                progress = cls.model_validate_json(file.read(MAX_PROGRESS_BYTES))
            except ValidationError as error:
                raise LedgerError(f"{path} is not an audit's progress ({first_problem(error)}).") from None
        if progress.addresses != addresses:
            raise LedgerError(f"{path} holds the progress of another federation's audit.")
        return progress

    def history(self) -> History:
        history = History(self.addresses, keep=1)
        if (saved := self.snapshot) and self.contracts.machine:
            history.terms, history.charter = self.contracts.machine.terms, saved.charter
            history.members, history.keys, history.model = saved.members, saved.keys, saved.model
            history.proposals = {n: replace(p) for n, p in self.contracts.membership.proposals.items()}
            history.rounds = {saved.latest.number: saved.latest} if saved.latest else {}
        return history

    def write(self, path: Path, history: History) -> None:
        self.snapshot = Snapshot(
            charter=history.charter,
            members=history.members,
            keys=history.keys,
            model=history.model,
            latest=history.latest,
        )
        write_durably(path, self.model_dump_json().encode())
