"""The sender and nonce of a signed transaction, which the devnet checks before its engine sees it.

eth-account can do this too, but takes longer to import than the whole devnet takes to start.
"""

from dataclasses import dataclass

import coincurve
import rlp
from eth_hash.auto import keccak

from tocsin_cli.devnet.settings import CHAIN_ID, address_of

MAX_TRANSACTION_BYTES = 128 * 1024
_FIELDS_BY_TYPE = {1: 11, 2: 12}
_LEGACY_FIELDS = 9
_CURVE_ORDER = coincurve.utils.GROUP_ORDER_INT


@dataclass(frozen=True)
class Signed:
    sender: str
    nonce: int
    hash: str


def decode(raw: bytes) -> Signed:
    """Raises ValueError unless `raw` is a legacy, EIP-2930 or EIP-1559 transaction signed for this chain."""
    if len(raw) > MAX_TRANSACTION_BYTES:
        raise ValueError(f"a transaction is at most {MAX_TRANSACTION_BYTES} bytes")
    prefix = raw[:1] if raw and raw[0] in _FIELDS_BY_TYPE else b""
    try:
        fields = rlp.decode(raw[len(prefix) :])
        if not isinstance(fields, list) or len(fields) != _FIELDS_BY_TYPE.get(raw[0], _LEGACY_FIELDS):
            raise ValueError("not a signed transaction of type 0, 1 or 2")
        number = rlp.sedes.big_endian_int.deserialize
        body, (v, r, s) = fields[:-3], map(number, fields[-3:])
        if prefix:
            chain_id, nonce, parity = number(body[0]), number(body[1]), v
        else:
            nonce, (chain_id, parity) = number(body[0]), divmod(v - 35, 2)
            body += [CHAIN_ID, 0, 0]
    except (rlp.RLPException, TypeError, RecursionError) as error:
        raise ValueError("not a well-formed transaction") from error
    if chain_id != CHAIN_ID:
        raise ValueError(f"the transaction is not signed for chain {CHAIN_ID}")
    if parity > 1 or not 0 < r < _CURVE_ORDER or not 0 < s <= _CURVE_ORDER // 2:
        raise ValueError("invalid signature")
    signature = r.to_bytes(32) + s.to_bytes(32) + bytes([parity])
    key = coincurve.PublicKey.from_signature_and_message(signature, prefix + rlp.encode(body), hasher=keccak)
    return Signed(address_of(key), nonce, "0x" + keccak(raw).hex())
