"""The small JSON documents that people pass between hosts: join requests and invitations."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from eth_utils.address import to_checksum_address
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from tocsin_ledger.errors import LedgerError

MAX_DOCUMENT_BYTES = 2**18

Address = Annotated[str, Field(pattern="^0x[0-9a-fA-F]{40}$"), AfterValidator(to_checksum_address)]


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_bytes="hex", val_json_bytes="hex")

    noun: ClassVar[str]

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> Self:
        if len(data) > MAX_DOCUMENT_BYTES:
            raise LedgerError(f"{source} is too large to be {cls.noun}.")
        try:
            return cls.model_validate_json(data.decode("utf-8-sig", errors="replace"))
        except ValidationError as error:
            raise LedgerError(f"{source} is not {cls.noun} ({first_problem(error)}).") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            return cls.from_bytes(file.read(MAX_DOCUMENT_BYTES + 1), path)


def first_problem(error: ValidationError) -> str:
    """Names the field and the rule, and never the value, which may be a secret."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, problem["loc"]))
    return f"{field}: {message}" if field else message
