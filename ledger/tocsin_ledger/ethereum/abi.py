"""The encoding of a contract's calls, events and errors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eth_abi import abi as codec
from eth_abi.exceptions import DecodingError
from eth_utils.abi import collapse_if_tuple
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak

from tocsin_ledger.errors import LedgerError

Parameter = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Event:
    """`args` has the Solidity names in snake case. A struct is a dict and an array a tuple."""

    name: str
    args: dict[str, Any]
    block: int
    transaction: bytes


@dataclass(frozen=True, slots=True)
class LedgerEvent(Event):
    time: int
    """The block's."""
    sender: str
    """The account that signed the transaction, or "" if none did."""
    gas: int
    """Used by the whole transaction."""


class Signature:
    """One function, event or error."""

    def __init__(self, name: str, parameters: Sequence[Parameter]) -> None:
        self.name = name
        self.types = [collapse_if_tuple(dict(parameter)) for parameter in parameters]
        self.topic = keccak(text=f"{name}({','.join(self.types)})")
        self._parameters = sorted(parameters, key=lambda parameter: not parameter.get("indexed"))
        # Members choose the bytes of a string, so decoding must not depend on their being UTF-8.
        self._wire = [collapse_if_tuple(dict(p)).replace("string", "bytes") for p in self._parameters]
        self._indexed = sum(bool(parameter.get("indexed")) for parameter in parameters)
        self._names = [_snake_case(parameter["name"]) for parameter in self._parameters]

    def decode(self, data: bytes, topics: Sequence[bytes] = ()) -> dict[str, Any]:
        try:
            values = codec.decode(self._wire[self._indexed :], data)
            if self._indexed:
                values = codec.decode(self._wire[: self._indexed], b"".join(topics)) + values
        except (DecodingError, OverflowError) as error:
            raise LedgerError(f"The chain holds a {self.name} that is not well formed.") from error
        return dict(zip(self._names, map(_plain, self._parameters, values), strict=True))


class Interface:
    """One compiled contract."""

    def __init__(self, name: str, artifact: Mapping[str, Any]) -> None:
        self.name = name
        self.bytecode = from_hex(artifact["bytecode"])
        self.runtime = from_hex(artifact["runtime"])
        entries = [
            (entry, Signature(entry.get("name", ""), entry["inputs"]))
            for entry in artifact["abi"]
            if "inputs" in entry
        ]
        self.functions = {found.name: found for entry, found in entries if entry["type"] == "function"}
        self.events = {found.topic: found for entry, found in entries if entry["type"] == "event"}
        self.errors = {found.topic[:4]: found for entry, found in entries if entry["type"] == "error"}
        self._outputs = {
            found.name: Signature(found.name, entry["outputs"])
            for entry, found in entries
            if "outputs" in entry
        }
        self.constructor = next((found for _, found in entries if not found.name), Signature("", ()))

    def encode_creation(self, *arguments: Any) -> bytes:
        return self.bytecode + codec.encode(self.constructor.types, arguments)

    def encode_call(self, function: str, *arguments: Any) -> bytes:
        signature = self.functions[function]
        return signature.topic[:4] + codec.encode(signature.types, arguments)

    def decode_result(self, function: str, data: bytes) -> dict[str, Any]:
        return self._outputs[function].decode(data)

    def decode_error(self, data: bytes) -> tuple[str, dict[str, Any]] | None:
        signature = self.errors.get(data[:4])
        return (signature.name, signature.decode(data[4:])) if signature else None

    def decode_event(self, topics: Sequence[bytes], data: bytes, block: int, transaction: bytes) -> Event:
        signature = self.events.get(topics[0]) if topics else None
        if signature is None:
            raise LedgerError(f"Block {block} holds an event that the {self.name} contract does not have.")
        return Event(signature.name, signature.decode(data, topics[1:]), block, transaction)


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def _plain(parameter: Parameter, value: Any) -> Any:
    match parameter["type"]:
        case "string":
            return value.decode(errors="replace")
        case "address":
            return to_checksum_address(value)
        case "tuple":
            fields = zip(parameter["components"], value, strict=True)
            return {_snake_case(field["name"]): _plain(field, item) for field, item in fields}
    return value
