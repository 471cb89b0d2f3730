"""Which blobs the record points to, and how large each may be."""

from dataclasses import dataclass
from typing import Literal

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.ethereum.abi import Event
from tocsin_ledger.record.history import History
from tocsin_ledger.rounds.envelopes import Envelopes

MAX_ALERTS_BYTES = 2**18

Kind = Literal["update", "shares", "opening", "checkpoint", "alerts"]


@dataclass(frozen=True, slots=True)
class Citation(Posting):
    kind: Kind
    round: int
    """The round that it belongs to or, for alerts, the latest that had started."""
    limit: int


def cited_by(event: Event, history: History) -> Citation | None:
    """`history` has just applied `event`. A ceremony is left out on purpose: it holds wrapped key shares."""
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
            return cite("update", args["site"], Envelopes(history, round_).update_bytes)
        case "SharesPosted" if round_:
            return cite("shares", args["site"], Envelopes(history, round_).shares.limit)
        case "OpeningPosted" if round_:
            return cite("opening", args["member"], Envelopes(history, round_).openings.limit)
    return None
