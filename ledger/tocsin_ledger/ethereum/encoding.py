"""Turns a node's JSON back into the bytes that the chain hashed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import rlp
from eth_utils.crypto import keccak
from rlp.codec import encode_raw

from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.blocks import trie_root

Json = Mapping[str, Any]

# Each fork has added fields at the end. Those marked # are numbers.
_HEADER_FIELDS = (
    "parentHash sha3Uncles miner stateRoot transactionsRoot receiptsRoot logsBloom #difficulty #number "
    "#gasLimit #gasUsed #timestamp extraData mixHash nonce #baseFeePerGas withdrawalsRoot #blobGasUsed "
    "#excessBlobGas parentBeaconBlockRoot requestsHash blockAccessListHash #slotNumber"
)
_HEADER = _HEADER_FIELDS.split()
_EXTRA_DATA = _HEADER.index("extraData")
_FIRST_FORK = _HEADER.index("#baseFeePerGas")

_FEE_MARKET = "#chainId #nonce #maxPriorityFeePerGas #maxFeePerGas #gas to #value input accessList"
_TRANSACTIONS = {
    0: "#nonce #gasPrice #gas to #value input #v #r #s",
    1: "#chainId #nonce #gasPrice #gas to #value input accessList #yParity #r #s",
    2: f"{_FEE_MARKET} #yParity #r #s",
    3: f"{_FEE_MARKET} #maxFeePerBlobGas blobVersionedHashes #yParity #r #s",
    4: f"{_FEE_MARKET} authorizationList #yParity #r #s",
}
_LISTS = {
    "accessList": "address storageKeys",
    "authorizationList": "#chainId address #nonce #yParity #r #s",
    "logs": "address topics data",
}


def encode_header(block: Json) -> bytes:
    """The bytes whose hash is the block's, so that an auditor needs to know nothing of the consensus."""
    block = {"blockAccessListHash": block.get("balHash"), **block}  # Besu's name for it
    fields = [_field(block, name) for name in _HEADER if block.get(name.lstrip("#")) is not None]
    for extra in _hashed_extra_data(fields[_EXTRA_DATA]):
        fields[_EXTRA_DATA] = extra
        # Some nodes show fields of forks that their chain has not reached.
        for count in range(len(fields), _FIRST_FORK - 1, -1):
            header: bytes = rlp.encode(fields[:count])
            if keccak(header) == from_hex(block["hash"]):
                return header
    raise LedgerError(f"Block {int(block['number'], 16)}'s header has a form that this release cannot prove.")


def encode_transaction(transaction: Json) -> bytes:
    kind = int(transaction.get("type") or "0x0", 16)
    if kind not in _TRANSACTIONS:
        raise LedgerError(f"This release cannot prove a block that holds a transaction of type {kind}.")
    return _typed(kind, _fields({"yParity": transaction["v"], **transaction}, _TRANSACTIONS[kind]))


def encode_receipts(receipts: Sequence[Json], root: bytes) -> list[bytes]:
    def encode(failure: bytes) -> list[bytes]:
        return [
            _typed(
                int(receipt.get("type") or "0x0", 16),
                [
                    int(receipt["status"], 16) or failure,
                    *_fields(receipt, "#cumulativeGasUsed logsBloom logs"),
                ],
            )
            for receipt in receipts
        ]

    # Ganache writes a failure as a zero byte, where Ethereum writes no bytes.
    standard, ganache = encode(b""), encode(b"\0")
    return ganache if ganache != standard and trie_root(ganache) == root else standard


def _hashed_extra_data(extra: bytes) -> Iterator[bytes]:
    yield extra
    # Validators sign a block's hash, so QBFT and IBFT 2.0 leave the round and the seals out of it.
    try:
        vanity, validators, vote, _round, _seals = rlp.decode(extra)
    except (rlp.DecodingError, ValueError):
        return
    yield rlp.encode([vanity, validators, vote, 0, []])
    yield rlp.encode([vanity, validators, vote])


def _typed(kind: int, fields: Sequence[Any]) -> bytes:
    body: bytes = encode_raw(_raw(fields))
    return bytes([kind]) + body if kind else body


def _raw(value: Any) -> Any:
    """What `rlp.encode` would make of it first, at several times the cost. Every member encodes every call."""
    if isinstance(value, int):
        return value.to_bytes((value.bit_length() + 7) // 8)
    return value if isinstance(value, bytes) else list(map(_raw, value))


def _fields(source: Json, names: str) -> list[Any]:
    return [_field(source, name) for name in names.split()]


def _field(source: Json, name: str) -> Any:
    if name.startswith("#"):
        return int(source[name[1:]], 16)
    value = source.get(name)
    if name in _LISTS:
        return [_fields(item, _LISTS[name]) for item in value or ()]
    return list(map(from_hex, value)) if isinstance(value, list) else from_hex(value or "")
