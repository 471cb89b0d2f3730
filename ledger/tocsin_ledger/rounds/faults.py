"""What a member can be shown to have done wrong in a round."""

from dataclasses import dataclass

from tocsin_ledger.errors import BadBlob


@dataclass(frozen=True)
class Fault:
    member: int
    kind: str
    """One of "key", "update", "share", "total" and "complaint"; in version 1, "update", "shares" or "opening"."""
    sentence: str


def bytes_of(fetched: bytes | BadBlob) -> bytes:
    if isinstance(fetched, BadBlob):
        raise fetched
    return fetched
