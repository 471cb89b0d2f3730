"""What each of a round's events adds to its record, in either version of the ledger."""

from dataclasses import replace

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.ethereum.abi import Event
from tocsin_ledger.record.types import (
    Ballot,
    Judgement,
    ModelRecord,
    OpenedSum,
    Round,
    ScoreReport,
    SharesPosting,
    Trust,
    UpdatePosting,
)
from tocsin_ledger.rules.v2.contracts import cut
from tocsin_ledger.terms import Ending, Phase, Terms, Verdict, sites_of


def record_event(round_: Round, event: Event, terms: Terms) -> None:
    args, transaction = event.args, event.transaction
    member = args.get("site", args.get("member", -1))
    round_.last_block = event.block
    match event.name:
        case "PhaseOpened":
            round_.phase, round_.revealing = Phase(args["phase"]), args.get("revealing", False)
            round_.deadline, round_.stage_started = args["deadline"], args["deadline"] - terms.phase_seconds
            round_.opened_at.setdefault(round_.phase, round_.stage_started)
        case "UpdateSubmitted":
            point = args.get("commitment", {"x": 0, "y": 0})
            round_.updates[member] = UpdatePosting(
                member, _blob(event), transaction, (point["x"], point["y"])
            )
        case "SharesPosted":
            round_.shares[member] = SharesPosting(
                member, _blob(event), transaction, args["invalid"], args["unfetched"]
            )
        case "MarksSeconded":
            posting = round_.shares[member]
            round_.shares[member] = replace(posting, invalid=posting.invalid | args["invalid"])
        case "OpeningPosted":
            round_.openings[member] = Posting(member, _blob(event), transaction)
        case "SumsOpened":
            cohorts = sites_of(args["cohorts"])
            sums = cut(args["sums"], len(args["sums"]) // max(len(cohorts), 1))
            for cohort, data in zip(cohorts, sums, strict=True):
                round_.sums.setdefault(cohort, OpenedSum(member, transaction, data))
        case "Pledged":
            round_.pledges[args["phase"]][member] = args["digest"]
        case "ScoresReported":
            seen = args.get("sums", b""), args.get("opened", round_.opened)
            round_.reports[member] = ScoreReport(*seen, args["scores"], transaction)
        case "CohortsJudged":
            seen, verdicts = (args.get("sums", b""), args["opened"]), tuple(map(Verdict, args["verdicts"]))
            round_.judgement = Judgement(*seen, verdicts, args["weights"], args.get("aside", 0))
        case "BallotCast":
            round_.ballots[member] = Ballot(args["candidates"], args["scores"], transaction)
        case "ModelCommitted":
            round_.step = args["step"]
            round_.model = ModelRecord(
                round_.number, args["model"], transaction, recipe=args.get("recipe", b"")
            )
        case "TrustUpdated":
            whole = "standings" in args
            round_.trust_after = (
                Trust.of(args["standings"]) if whole else Trust(args["trust"], args["excluded"])
            )
            if not round_.opened_at:
                round_.trust_before = round_.trust_after
        case "RoundEnded":
            round_.phase, round_.revealing, round_.ending = Phase.IDLE, False, Ending(args["ending"])
            round_.missed, round_.invalid, round_.faulty = (
                args["missed"],
                args["invalid"],
                args.get("faulty", 0),
            )
            round_.ended_at = args["time"]
            round_.trust_settled = round_.trust_before if round_.ending is Ending.VOID else round_.trust_after


def _blob(event: Event) -> Blob:
    return Blob(event.args["hash"], event.args["cid"])
