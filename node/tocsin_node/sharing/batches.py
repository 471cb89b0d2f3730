"""A batch of reports as it lies on IPFS.

    tag | recipients (bitmap) | commitment to the key | the key, wrapped for each recipient | AES-256-GCM body

Each batch has a key of its own, so a member that has left can open nothing new. The body always has room
for BATCH_REPORTS reports, so a blob's size depends only on the number of members, which is public.
"""

import hmac
import secrets
from collections.abc import Mapping, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.terms import Addresses, bitmap_of
from tocsin_node.sharing.reports import REPORT_BYTES, Sighting, read_reports
from tocsin_sealing import SealingError, decrypt_with, encrypt_to

BATCH_REPORTS = 128

_TAG = b"tocsin alerts 1\n"
_PURPOSE = "alert key"
_FIXED_BYTES = len(_TAG) + 32 + 32
_WRAPPED_BYTES = 32 + 32 + 16
_BODY_BYTES = BATCH_REPORTS * REPORT_BYTES + 16
_MOST_MEMBERS = 128
_NONCE = bytes(12)  # A key encrypts one message.

MAX_BATCH_BYTES = _FIXED_BYTES + _MOST_MEMBERS * _WRAPPED_BYTES + _BODY_BYTES


def encrypt_batch(
    reports: Sequence[Sighting], addresses: Addresses, sender: int, recipients: Mapping[int, bytes]
) -> bytes:
    """`recipients` holds each member's public encryption key, by number."""
    if len(reports) > BATCH_REPORTS:
        raise ValueError(f"A batch holds at most {BATCH_REPORTS} reports.")
    key, origin = secrets.token_bytes(32), _origin(addresses, sender)
    header = _TAG + bitmap_of(recipients).to_bytes(32) + _commitment(key, origin)
    header += b"".join(_wrap(key, recipients[member], origin, member) for member in sorted(recipients))
    body = b"".join(report.to_bytes() for report in reports).ljust(BATCH_REPORTS * REPORT_BYTES, b"\0")
    return header + AESGCM(key).encrypt(_NONCE, body, origin + header)


def recipients_of(batch: bytes) -> int:
    """Checks the form, which needs no key."""
    recipients = int.from_bytes(batch[len(_TAG) : len(_TAG) + 32])
    size = _FIXED_BYTES + recipients.bit_count() * _WRAPPED_BYTES + _BODY_BYTES
    if not batch.startswith(_TAG) or len(batch) != size:
        raise BadBlob("The blob is not a batch of alerts of version 1.")
    return recipients


def decrypt_batch(
    batch: bytes, addresses: Addresses, sender: int, reader: int, private: bytes
) -> list[Sighting]:
    """`sender` must come from the chain: it is all that says who made the batch."""
    recipients, origin = recipients_of(batch), _origin(addresses, sender)
    if not recipients >> reader & 1:
        raise BadBlob("The batch was not encrypted for this member.")
    header, body = batch[:-_BODY_BYTES], batch[-_BODY_BYTES:]
    start = _FIXED_BYTES + (recipients % 2**reader).bit_count() * _WRAPPED_BYTES
    try:
        key = decrypt_with(private, header[start : start + _WRAPPED_BYTES], _PURPOSE, origin, bytes([reader]))
        # One GCM ciphertext can be made to open under two keys, and so tell two members different things.
        if not hmac.compare_digest(header[_FIXED_BYTES - 32 : _FIXED_BYTES], _commitment(key, origin)):
            raise BadBlob("The batch gives this member another key than the one that it commits to.")
        return read_reports(AESGCM(key).decrypt(_NONCE, body, origin + header))
    except (SealingError, InvalidTag):
        raise BadBlob("The batch is damaged, or was copied from another member or federation.") from None


def _origin(addresses: Addresses, sender: int) -> bytes:
    return addresses.chain_id.to_bytes(32) + from_hex(addresses.alerts) + bytes([sender])


def _commitment(key: bytes, origin: bytes) -> bytes:
    return sha256(_TAG + origin + key)


def _wrap(key: bytes, public: bytes, origin: bytes, member: int) -> bytes:
    try:
        return encrypt_to(public, key, _PURPOSE, origin, bytes([member]))
    except SealingError:
        # A member that joined with an unusable key must not stop the others from sharing.
        return bytes(_WRAPPED_BYTES)
