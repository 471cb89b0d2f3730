"""A history, with what pages need from all of its rounds worked out once, as events arrive."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tocsin_ledger.audit.provenance import lineage_of, models_of
from tocsin_ledger.ethereum.abi import LedgerEvent
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Member, ModelRecord, Round
from tocsin_ledger.terms import TRUST_SCALE, Addresses, Phase, Role, sites_of
from tocsin_web.explorer.outcomes import LossChange, Mark, accepted_sites, loss_change, site_marks
from tocsin_web.explorer.validation import check_shape

SHORTEST_HASH = 6
SHORTEST_CID = 12


def hash_clue(digest: bytes) -> bytes:
    return digest[: SHORTEST_HASH // 2]


def cid_clue(cid: str) -> bytes:
    """CIDs of one kind all start alike."""
    return cid[SHORTEST_CID - 5 : SHORTEST_CID].encode(errors="replace")


@dataclass(frozen=True, slots=True)
class TransactionSummary:
    event: str
    """The first that it emitted."""
    block: int
    time: int
    gas: int


class Index:
    def __init__(self, addresses: Addresses) -> None:
        self.history = History(addresses)
        self.transactions: dict[bytes, TransactionSummary] = {}
        self.gas: defaultdict[int, Counter[Phase]] = defaultdict(Counter)
        """By round. A transaction counts once, in the phase that it found; checkpoints come while idle."""
        self.losses: dict[int, LossChange] = {}
        self.tallies: defaultdict[int, Counter[Mark]] = defaultdict(Counter)
        """By site, over the rounds that have ended."""
        self.sent: defaultdict[int, list[bytes]] = defaultdict(list)
        """Transactions by round. Here and in `clues`, 0 stands for what belongs to no round."""
        self.clues: defaultdict[int, bytearray] = defaultdict(bytearray)
        """A few bytes of each hash and CID in a round's events, so that a search can pass most rounds by."""
        self.last_block = 0
        """The last that holds an event."""
        self._marks: dict[int, dict[int, Mark]] = {}

    def apply(self, event: LedgerEvent) -> None:
        check_shape(self.history, event)
        number = event.args.get("round")
        found = self.history.rounds.get(number or 0)
        phase = found.phase if found else Phase.SUBMIT
        self.history.apply(event)
        self.last_block = event.block
        if event.transaction not in self.transactions:
            self.transactions[event.transaction] = TransactionSummary(
                event.name, event.block, event.time, event.gas
            )
            self.sent[number or 0].append(event.transaction)
            if number:
                self.gas[number][phase] += event.gas
        args = event.args
        digests = (
            event.transaction,
            args.get("hash", b""),
            args.get("sums", b""),
            *args.get("candidates", ()),
        )
        self.clues[number or 0] += b"".join(map(hash_clue, digests)) + cid_clue(args.get("cid", ""))
        if event.name == "SumsOpened" and found:
            # No page shows them, and they would be most of a long history's memory.
            found.sums = {cohort: replace(opened, data=b"") for cohort, opened in found.sums.items()}
        elif event.name == "RoundEnded" and found:
            self._digest(found)

    def marks(self, round_: Round) -> dict[int, Mark]:
        return self._marks.get(round_.number) or site_marks(round_)

    @property
    def ended(self) -> list[Round]:
        return [round_ for round_ in self.history.rounds.values() if round_.ending is not None]

    @property
    def sites(self) -> list[Member]:
        """The members that train, or once did."""
        return [m for m in self.history.members.values() if m.role is Role.SITE or self.tallies[m.number]]

    @property
    def models(self) -> dict[int, ModelRecord]:
        return {model.round: model for model in models_of(self.history)}

    def child_of(self, model: ModelRecord) -> int | None:
        """The round of the latest model made from this one. Any earlier one has fallen."""
        return max(
            (r.number for r in self.history.rounds.values() if r.model and r.parent is model), default=None
        )

    def least_trusted(self, count: int) -> list[Member]:
        """In order of admission."""
        levels = dict(enumerate(self.history.trust.levels))
        ranked = sorted(self.sites, key=lambda site: (not site.present, levels.get(site.number, TRUST_SCALE)))
        return sorted(ranked[:count], key=lambda site: site.number)

    def rounds_of(self, site: int) -> list[Round]:
        return [round_ for round_ in self.history.rounds.values() if round_.sites >> site & 1]

    def contributions(self, model: ModelRecord) -> Counter[int]:
        """How many of each site's updates went into the model and its ancestors."""
        rosters = Counter(accepted_sites(self.history.rounds[n]) for n in lineage_of(self.history, model))
        counts: Counter[int] = Counter()
        for roster, times in rosters.items():
            counts.update(dict.fromkeys(sites_of(roster), times))
        return counts

    def _digest(self, round_: Round) -> None:
        self._marks[round_.number] = marks = site_marks(round_)
        for site, mark in marks.items():
            self.tallies[site][mark] += 1
        if change := loss_change(round_):
            self.losses[round_.number] = change
