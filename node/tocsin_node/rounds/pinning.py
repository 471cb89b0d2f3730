"""Keyholders pin what an audit needs of each ended round, so that no blob has just one holder."""

from concurrent.futures import Future, ThreadPoolExecutor

from tocsin_ledger.blobs.blob import Posting, fetch_all
from tocsin_ledger.bundle.citations import postings_of
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.record.types import Round
from tocsin_ledger.terms import Phase


class BlobPinner:
    """Works beside the round in hand, which a blob that never comes would otherwise hold up. What is out
    of reach is asked for again after each later round, for as long as the history holds its own."""

    def __init__(self, federation: Federation) -> None:
        self._federation = federation
        self._pool = ThreadPoolExecutor(1)
        self._job: Future[None] | None = None
        self._settled: dict[int, set[Posting]] = {}
        self._tried_after = 0

    def hold_blobs(self) -> None:
        if self._job:
            if not self._job.done():
                return
            job, self._job = self._job, None
            if error := job.exception():
                self._tried_after = 0
                raise error
        history, me = self._federation.history, self._federation.me.number
        rounds = [r for r in history.rounds.values() if r.phase is Phase.IDLE and r.key.keyholders >> me & 1]
        if rounds and rounds[-1].number != self._tried_after:
            self._tried_after = rounds[-1].number
            self._settled = {
                r.number: self._settled.get(r.number) or _pinned_with_shares(r, me) for r in rounds
            }
            wanted = [
                (r.number, *kind) for r in reversed(rounds) for kind in postings_of(history, r).values()
            ]
            self._job = self._pool.submit(self._hold, wanted)

    def _hold(self, wanted: list[tuple[int, list[Posting], int]]) -> None:
        ipfs = self._federation.ipfs
        for number, postings, limit in wanted:
            settled = self._settled[number]
            fetched = fetch_all(ipfs, [posting for posting in postings if posting not in settled], limit)
            ipfs.pin([posting.blob for posting, data in fetched if isinstance(data, bytes)])
            settled.update(posting for posting, _ in fetched)


def _pinned_with_shares(round_: Round, keyholder: int) -> set[Posting]:
    own = round_.shares.get(keyholder)
    return {p for site, p in round_.updates.items() if own and not (own.invalid | own.unfetched) >> site & 1}
