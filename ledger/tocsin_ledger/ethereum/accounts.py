"""A member's Ethereum account: it signs transactions, updates and join requests, always locally."""

from pathlib import Path

from eth_account import Account
from eth_account.messages import encode_defunct
from eth_account.signers.local import LocalAccount
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError

from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum import recursion  # noqa: F401
from tocsin_ledger.key_files import read_key

SIGNATURE_BYTES = 65


def new_account() -> LocalAccount:
    account: LocalAccount = Account.create()
    return account


def read_account(path: Path) -> LocalAccount:
    try:
        account: LocalAccount = Account.from_key(read_key(path))
    except (ValueError, ValidationError):
        raise LedgerError(f"{path} does not hold a valid account key.") from None
    return account


def sign(account: LocalAccount, digest: bytes) -> bytes:
    """An EIP-191 signature, which can never pass for a transaction's."""
    return bytes(account.sign_message(encode_defunct(digest)).signature)


def signed_by(address: str, digest: bytes, signature: bytes) -> bool:
    if len(signature) != SIGNATURE_BYTES or signature[-1] not in (27, 28):
        return False
    try:
        return bool(Account.recover_message(encode_defunct(digest), signature=signature) == address)
    except (BadSignature, ValidationError, ValueError):
        return False
