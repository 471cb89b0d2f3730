"""The frame round a sealed update, in every ledger version: a header, the update, and its sender's signature."""

from tocsin_ledger.blobs.blob import sha256
from tocsin_ledger.errors import BadBlob
from tocsin_ledger.ethereum.accounts import SIGNATURE_BYTES, signed_by


def unframed(data: bytes, *, size: int, tag: bytes, header: bytes, sender: str) -> bytes:
    """The sealed update, if the blob has that size and header and the sender signed it. `header` starts with `tag`."""
    body = data[:-SIGNATURE_BYTES]
    if len(data) != size or not data.startswith(tag):
        raise BadBlob("The blob is not an update of this federation's model.")
    if not signed_by(sender, sha256(body), data[-SIGNATURE_BYTES:]):
        raise BadBlob("The update is not signed by its sender: it is copied, or the sender was impersonated.")
    if not data.startswith(header):
        raise BadBlob("The update was sealed for another round, model or roster.")
    return body[len(header) :]
