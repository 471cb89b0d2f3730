"""A federation's state, rebuilt from its events alone. It believes them: checking is the audit's job."""

from collections import deque
from functools import cached_property, lru_cache
from typing import Any

from pydantic import ValidationError

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import Event
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.types import (
    AlertsPosting,
    Ballot,
    Judgement,
    Key,
    Member,
    ModelRecord,
    Round,
    ScoreReport,
    SharesPosting,
    Trust,
)
from tocsin_ledger.terms import Addresses, Change, Ending, Phase, Proposal, Role, Terms, Verdict, bitmap_of
from tocsin_sealing import ThresholdKey

ALERT_MEMORY_SECONDS = 24 * 3600


class History:
    """With `keep`, it holds only that many rounds and a day of alert batches, so memory stays flat."""

    terms: Terms
    predecessor: str
    model: ModelRecord
    """The latest model."""
    first_model: ModelRecord

    def __init__(self, addresses: Addresses, keep: int | None = None) -> None:
        self.addresses = addresses
        self.admin = ""
        self.nominee = ""
        self.paused = False
        self.members: dict[int, Member] = {}
        self.keys: dict[int, Key] = {}
        self.proposals: dict[int, Proposal] = {}
        """Those still open."""
        self.rounds: dict[int, Round] = {}
        self.alerts: deque[AlertsPosting] = deque()
        self.trust = Trust()
        self._keep = keep
        self._charter = ""

    @cached_property
    def charter(self) -> Charter:
        try:
            return Charter.model_validate_json(self._charter)
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            raise LedgerError(f"The federation's charter is not valid: {field}: {problem['msg']}.") from None

    @property
    def latest(self) -> Round | None:
        return self.rounds[next(reversed(self.rounds))] if self.rounds else None

    @property
    def key(self) -> Key | None:
        """The key that the next round will use."""
        return self.keys[max(self.keys)] if self.keys else None

    @property
    def present(self) -> int:
        return bitmap_of(number for number, member in self.members.items() if member.present)

    @property
    def line_up(self) -> int:
        """The sites that the next round would start from."""
        members = () if self.paused or not self.keys else self.members.values()
        return bitmap_of(m.number for m in members if m.present and m.role is Role.SITE and not m.resting)

    @property
    def finished(self) -> bool:
        latest = self.latest
        return latest is not None and latest.number == self.terms.last_round and latest.ending is not None

    @property
    def next_start(self) -> int:
        latest = self.latest
        return latest.opened_at[Phase.SUBMIT] + self.terms.interval if latest else 0

    def member_of(self, account: str) -> Member | None:
        return next((member for member in self.members.values() if member.account == account), None)

    def name(self, member: int) -> str:
        return self.members[member].name

    def apply(self, event: Event) -> None:
        try:
            if "round" in event.args:
                self._apply_to_round(event, event.args)
            else:
                self._apply_to_federation(event, event.args)
        except (AttributeError, KeyError, ValueError) as error:
            raise LedgerError(
                f"The {event.name} in block {event.block} does not follow from the past."
            ) from error

    def _apply_to_federation(self, event: Event, args: dict[str, Any]) -> None:
        match event.name:
            case "Deployed":
                if args["version"] != self.addresses.version:
                    raise LedgerError(
                        f"The ledger claims version {args['version']}, but its code is not of that."
                    )
                origin = args["origin"]
                self.terms, self._charter = Terms(**args["terms"]), args["charter"]
                self.predecessor = origin["predecessor"]
                checkpoint = Posting(-1, Blob(origin["model"], origin["cid"]), event.transaction)
                self.model = self.first_model = ModelRecord(
                    0, origin["model"], event.transaction, [checkpoint]
                )
            case "AdminChanged":
                self.admin, self.nominee = args["admin"], ""
                self.proposals.clear()
            case "AdminNominated":
                self.nominee = args["nominee"]
            case "ChangeProposed":
                self.proposals[args["proposal"]] = Proposal(
                    args["proposal"], Change(args["change"]), args["data"]
                )
            case "ChangeApproved":
                self.proposals[args["proposal"]].approvals |= 1 << args["keyholder"]
            case "ChangeMade" | "ChangeWithdrawn":
                self.proposals.pop(args["proposal"], None)
            case "MemberAdmitted":
                self.members[args["member"]] = Member(
                    args["member"], args["account"], Role(args["role"]), args["name"], args["encryption_key"]
                )
            case "MemberRemoved" | "MemberLeft":
                self.members[args["member"]].present = False
            case "MemberRested":
                self.members[args["member"]].resting = args["resting"]
            case "PeerAnnounced":
                self.members[args["member"]].peer = args["peer"]
            case "FederationPaused":
                self.paused = args["paused"]
            case "KeySet":
                ceremony = Blob(args["ceremony_hash"], args["ceremony_cid"])
                self.keys[args["epoch"]] = Key(args["epoch"], args["modulus"], args["keyholders"], ceremony)
                self.proposals.clear()
            case "AlertsPosted":
                blob = Blob(args["hash"], args["cid"])
                self.alerts.append(
                    AlertsPosting(args["member"], blob, event.transaction, args["time"], self.present)
                )
                while self._keep and self.alerts[0].time < args["time"] - ALERT_MEMORY_SECONDS:
                    self.alerts.popleft()

    def _apply_to_round(self, event: Event, args: dict[str, Any]) -> None:
        number, transaction = args["round"], event.transaction
        if event.name == "CheckpointPosted":
            self.model.checkpoints.append(
                Posting(args["member"], Blob(self.model.hash, args["cid"]), transaction)
            )
            return
        if event.name == "RoundStarted":
            if number != (self.latest.number if self.latest else 0) + 1 or args["key_epoch"] != max(
                self.keys
            ):
                raise ValueError(number)
            key = self.keys[args["key_epoch"]]
            self.rounds[number] = Round(
                number,
                key,
                self.model,
                args["sites"],
                args["cohorts"],
                args["scorers"],
                event.block,
                self.addresses.version,
            )
            if self._keep:
                # The latest model's round stays, so that time alone never turns a doubted model into a checkpoint.
                for old in [n for n in self.rounds if n <= number - self._keep and n != self.model.round]:
                    del self.rounds[old]
        round_ = self.rounds[number]
        round_.last_block = event.block
        match event.name:
            case "PhaseOpened":
                round_.phase, round_.deadline = Phase(args["phase"]), args["deadline"]
                round_.opened_at[round_.phase] = round_.deadline - self.terms.phase_seconds
            case "UpdateSubmitted":
                round_.updates[args["site"]] = Posting(
                    args["site"], Blob(args["hash"], args["cid"]), transaction
                )
            case "SharesPosted":
                round_.shares[args["site"]] = SharesPosting(
                    args["site"],
                    Blob(args["hash"], args["cid"]),
                    transaction,
                    args["invalid"],
                    args["unfetched"],
                )
            case "OpeningPosted":
                blob = Blob(args["hash"], args["cid"])
                round_.openings[args["member"]] = Posting(args["member"], blob, transaction)
            case "ScoresReported":
                round_.reports[args["site"]] = ScoreReport(
                    args["sums"], args["opened"], args["scores"], transaction
                )
            case "CohortsJudged":
                verdicts = tuple(map(Verdict, args["verdicts"]))
                round_.judgement = Judgement(args["sums"], args["opened"], verdicts, args["weights"])
            case "BallotCast":
                round_.ballots[args["site"]] = Ballot(args["candidates"], args["scores"], transaction)
            case "ModelCommitted":
                round_.step = args["step"]
                self.model = round_.model = ModelRecord(number, args["model"], transaction)
            case "TrustUpdated":
                self.trust = round_.trust_after = Trust(args["trust"], args["excluded"])
                if not round_.opened_at:
                    round_.trust_before = self.trust
            case "RoundEnded":
                round_.phase, round_.ending = Phase.IDLE, Ending(args["ending"])
                round_.missed, round_.invalid, round_.ended_at = args["missed"], args["invalid"], args["time"]


@lru_cache(maxsize=4)
def public_key(key: Key) -> ThresholdKey:
    return ThresholdKey(int.from_bytes(key.modulus), key.keyholders.bit_count())
