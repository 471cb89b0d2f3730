"""Blobs are named twice: by a SHA-256 that says what they are, and by a CID that says where."""

import base64
import hashlib
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from tocsin_ledger.errors import BadBlob, IpfsDown, Unreachable

BLOCK_BYTES = 2**20
"""A blob up to this size is one raw IPFS block, so its CID follows from its hash."""
PARALLEL_FETCHES = 16

_RAW_SHA256 = bytes([0x01, 0x55, 0x12, 0x20])
# Only version 1 CIDs of raw blocks and UnixFS files. A path could make Kubo resolve a name in the DNS.
_CID = re.compile("baf(kre|ybe)i[a-z2-7]{52}")


@dataclass(frozen=True, slots=True)
class Blob:
    hash: bytes
    cid: str

    def check_cid(self, limit: int) -> None:
        if not _CID.fullmatch(self.cid) or (limit <= BLOCK_BYTES and self.cid != raw_cid(self.hash)):
            raise BadBlob("The CID is not that of a blob with this hash.")

    def check(self, data: bytes, limit: int) -> None:
        self.check_cid(limit)
        if len(data) > limit:
            raise BadBlob(f"The blob is larger than the {limit:,} bytes it may have.")
        if sha256(data) != self.hash:
            raise BadBlob("The blob does not have the hash recorded on the chain.")


class BlobSource(Protocol):
    def get(self, blob: Blob, limit: int) -> bytes:
        """Bytes that pass `blob.check`. Raises BadBlob, or Unreachable if they cannot be had now."""


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def raw_cid(digest: bytes) -> str:
    return "b" + base64.b32encode(_RAW_SHA256 + digest).decode().lower().rstrip("=")


@dataclass(frozen=True, slots=True)
class Posting:
    member: int
    blob: Blob
    transaction: bytes


def fetch_all(
    source: BlobSource, postings: Sequence[Posting], limit: int
) -> list[tuple[Posting, bytes | BadBlob]]:
    """Each posting with its bytes, or with what is wrong with them. Those out of reach are left out.

    They are fetched side by side, so that those which never come cost one time-out between them.
    """

    def fetch(posting: Posting) -> bytes | BadBlob | None:
        try:
            return source.get(posting.blob, limit)
        except BadBlob as error:
            return error
        except IpfsDown:
            raise
        except Unreachable:
            return None

    with ThreadPoolExecutor(PARALLEL_FETCHES) as pool:
        results = list(pool.map(fetch, postings) if len(postings) > 1 else map(fetch, postings))
    return [(posting, data) for posting, data in zip(postings, results, strict=True) if data is not None]
