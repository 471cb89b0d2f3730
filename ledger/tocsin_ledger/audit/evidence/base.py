"""What the evidence of a round has in common in every ledger version: its blobs, each fetched once."""

from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

from tocsin_ledger.audit.report import unchecked_blob
from tocsin_ledger.blobs.blob import PARALLEL_FETCHES, Blob, BlobSource
from tocsin_ledger.bundle.citations import postings_of
from tocsin_ledger.bundle.reader import ChangedBlob, LostBlob
from tocsin_ledger.errors import BadBlob, IpfsDown, Unreachable
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.checkpoints import Weights
from tocsin_ledger.rules.v1.replay import Say

Fetched = bytes | BadBlob | Unreachable


def fetch(source: BlobSource, blob: Blob, limit: int) -> Fetched:
    try:
        return source.get(blob, limit)
    except IpfsDown:
        raise
    except (BadBlob, Unreachable) as error:
        return error.with_traceback(None)


def is_damage(fetched: Fetched) -> bool:
    return isinstance(fetched, ChangedBlob | LostBlob)


class RoundEvidence(ABC):
    def __init__(self, history: History, round_: Round, source: BlobSource, find: Say, note: Say) -> None:
        self._history, self._round, self._source, self._find, self._note = history, round_, source, find, note
        self._fetched: dict[tuple[Blob, int], Fetched] = {}

    @abstractmethod
    def check(self, parent: Weights | None) -> Weights | None:
        """The model that the round committed, if it could be rebuilt."""

    @abstractmethod
    def opened_rosters(self) -> list[int]:
        """Those that anyone could open from the record, whether or not they were scored."""

    def get(self, blob: Blob, limit: int) -> bytes:
        if isinstance(fetched := self._fetched[blob, limit], Exception):
            raise fetched
        return fetched

    def _fetch(self, needed: int) -> None:
        """`needed` is the bitmap of sites whose updates the record must have."""
        wanted = [
            (kind, posting, limit)
            for kind, (postings, limit) in postings_of(self._history, self._round).items()
            for posting in postings
        ]
        with ThreadPoolExecutor(PARALLEL_FETCHES) as pool:
            results = list(pool.map(lambda item: fetch(self._source, item[1].blob, item[2]), wanted))
        for (kind, posting, limit), fetched in zip(wanted, results, strict=True):
            self._fetched[posting.blob, limit] = fetched
            if isinstance(fetched, Unreachable):
                is_needed = kind == "update" and needed >> posting.member & 1
                say = self._find if is_needed or is_damage(fetched) else self._note
                sentence = unchecked_blob(kind, posting.blob.cid, fetched, damaged=is_damage(fetched))
                say("blob", sentence, posting.member)
