"""Fetches many blobs side by side, so that those which never come cost one time-out between them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tocsin_ledger.blobs import BlobSource
from tocsin_ledger.errors import BadBlob, IpfsDown, Unreachable
from tocsin_ledger.records import Posting

PARALLEL_FETCHES = 16


def fetch_all(
    source: BlobSource, postings: Sequence[Posting], limit: int
) -> list[tuple[Posting, bytes | BadBlob]]:
    """Each posting with its bytes, or with what is wrong with them. Those out of reach are left out."""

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
