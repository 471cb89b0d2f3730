"""Which blobs the record points to, and how large each may be."""

from dataclasses import dataclass
from typing import Literal

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.ethereum.abi import Event
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.rounds.v1.envelopes import ThresholdEnvelopes

MAX_ALERTS_BYTES = 2**18

Kind = Literal["update", "shares", "opening", "checkpoint", "alerts"]


@dataclass(frozen=True, slots=True)
class Citation(Posting):
    kind: Kind
    round: int
    """The round that it belongs to or, for alerts, the latest that had started."""
    limit: int


def postings_of(history: History, round_: Round) -> dict[Kind, tuple[list[Posting], int]]:
    """What members posted in a round, with the most bytes that a blob of each kind may have."""
    updates, shares = list[Posting](round_.updates.values()), list[Posting](round_.shares.values())
    if round_.version == 1:
        first = ThresholdEnvelopes(history, round_)
        return {
            "update": (updates, first.update_bytes),
            "shares": (shares, first.shares.limit),
            "opening": (list(round_.openings.values()), first.openings.limit),
        }
    envelopes = Envelopes(history, round_)
    return {"update": (updates, envelopes.update_bytes), "shares": (shares, envelopes.shares_bytes)}


def cited_by(event: Event, history: History) -> Citation | None:
    """`history` has just applied `event`. A version 1 ceremony is left out on purpose: it holds wrapped key shares."""
    args, round_ = event.args, history.latest

    def cite(kind: Kind, member: int, limit: int) -> Citation:
        blob = Blob(args["hash"], args["cid"])
        return Citation(member, blob, event.transaction, kind, round_.number if round_ else 0, limit)

    match event.name:
        case "Deployed" | "CheckpointPosted":
            posting, limit = history.model.checkpoints[-1], 4 * history.charter.weight_count
            return Citation(
                posting.member, posting.blob, event.transaction, "checkpoint", history.model.round, limit
            )
        case "AlertsPosted":
            return cite("alerts", args["member"], MAX_ALERTS_BYTES)
        case "UpdateSubmitted" if round_:
            return cite("update", args["site"], postings_of(history, round_)["update"][1])
        case "SharesPosted" if round_:
            return cite("shares", args["site"], postings_of(history, round_)["shares"][1])
        case "OpeningPosted" if round_:
            return cite("opening", args["member"], postings_of(history, round_)["opening"][1])
    return None
