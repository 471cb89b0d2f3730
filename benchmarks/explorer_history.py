"""A synthetic history: made-up scores, hashes and gas, put through the real rules in the contracts' order."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tocsin_ledger import rules
from tocsin_ledger.audit import AuditReport
from tocsin_ledger.blobs.blob import raw_cid
from tocsin_ledger.bundle import Head
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.ethereum.abi import LedgerEvent
from tocsin_ledger.rules import LEDGER_VERSION, Outcome, Report, Score, encode_scores, level_of
from tocsin_ledger.terms import Addresses, Ending, Phase, Verdict, bitmap_of, sites_of
from tocsin_web.explorer.source import Watch

ADDRESSES = Addresses(31337, *(f"0x{number:040x}" for number in range(1, 5)), first_block=1)
PHASE_SECONDS = 600
KEYHOLDERS = 7


class SyntheticHistory:
    """Every tenth site poisons, and now and then a site sends nothing or something invalid."""

    def __init__(self, names: Sequence[str], rounds: int, seed: int = 0) -> None:
        self.events: list[LedgerEvent] = []
        self._random = random.Random(seed)
        self._block, self._time, self._transaction, self._gas = 0, 1_800_000_000, b"", 0
        self._sites = bitmap_of(range(len(names)))
        self._poisoners = bitmap_of(range(4, len(names), 10))
        self._keyholders = bitmap_of(range(min(KEYHOLDERS, len(names))))
        self._standings = [rules.newcomer() for _ in names]
        self._cohorts: Sequence[int] = []
        self._found(names)
        for self._round in range(1, rounds + 1):
            self._play()

    def _found(self, names: Sequence[str]) -> None:
        for member, name in enumerate(names):
            account = "0x" + self._random.randbytes(20).hex()
            self._send(
                "MemberAdmitted", member=member, account=account, role=0, name=name, encryption_key=b""
            )
        self._emit("AdminChanged", admin=f"0x{5:040x}")
        key = {
            "modulus": bytes(256),
            "keyholders": self._keyholders,
            "ceremony_hash": b"",
            "ceremony_cid": "",
        }
        self._send("KeySet", epoch=1, **key)
        terms = {"cohort_size": 3, "phase_seconds": PHASE_SECONDS, "interval": 0, "last_round": 0}
        blob = self._blob()
        origin = {"model": blob["hash"], "cid": blob["cid"], "predecessor": ""}
        self._send("Deployed", version=LEDGER_VERSION, terms=terms, charter="{}", origin=origin)

    def _play(self) -> None:
        number, chance = self._round, self._random.random
        self._standings, cohorts, scorers = rules.deal(number, 3, self._sites, self._standings, self._cohorts)
        self._send(
            "RoundStarted", round=number, key_epoch=1, sites=self._sites, cohorts=cohorts, scorers=scorers
        )
        self._trust()
        self._open(Phase.SUBMIT)
        senders = sites_of(sum(cohorts))
        missed = bitmap_of(site for site in senders if chance() < 0.01)
        invalid = bitmap_of(site for site in senders if chance() < 0.002) & ~missed
        for site in sites_of(sum(cohorts) & ~missed):
            self._send("UpdateSubmitted", round=number, site=site, **self._blob())
        self._open(Phase.OPEN)
        for site in sites_of(self._keyholders):
            self._send("SharesPosted", round=number, site=site, invalid=invalid, unfetched=0, **self._blob())
        self._open(Phase.SCORE)
        self._send("OpeningPosted", round=number, member=0, **self._blob())
        opened = bitmap_of(i for i, roster in enumerate(cohorts) if not roster & (missed | invalid))
        verdicts, reports = self._score(cohorts, opened, scorers)
        step, ballots = self._vote(scorers) if Verdict.ACCEPTED in verdicts else (0, [])
        outcome = Outcome(cohorts, missed, invalid, verdicts, reports, ballots, step)
        self._standings, self._cohorts = rules.settle(number, 3, self._standings, outcome)
        self._trust()
        ending = Ending.COMMITTED if step else Ending.NO_GAIN if ballots else Ending.NOTHING_ACCEPTED
        self._emit("RoundEnded", round=number, ending=ending, missed=missed, invalid=invalid, time=self._time)
        self._send("AlertsPosted", member=self._random.choice(senders), time=self._time, **self._blob())

    def _score(self, cohorts: Sequence[int], opened: int, scorers: int) -> tuple[list[Verdict], list[Report]]:
        agreed = {"round": self._round, "sums": self._random.randbytes(32), "opened": opened}
        reports = []
        for site in sites_of(scorers):
            scores = encode_scores(self._opinion(bool(roster & self._poisoners)) for roster in cohorts)
            reports.append(Report(site, scores))
            self._send("ScoresReported", site=site, scores=scores, **agreed)
        verdicts, weights = rules.judge(self._standings, cohorts, opened, reports)
        self._emit("CohortsJudged", verdicts=verdicts, weights=weights, **agreed)
        return verdicts, reports

    def _vote(self, scorers: int) -> tuple[int, list[Report]]:
        self._open(Phase.COMMIT)
        candidates = tuple(self._random.randbytes(32) for _ in range(rules.STEPS))
        ballots = [
            Report(s, encode_scores(self._opinion(False) for _ in candidates)) for s in sites_of(scorers)
        ]
        for ballot in ballots:
            self._send(
                "BallotCast", round=self._round, site=ballot.site, candidates=candidates, scores=ballot.scores
            )
        if step := rules.choose(self._standings, ballots):
            self._emit("ModelCommitted", round=self._round, step=step, model=candidates[step - 1])
        return step, ballots

    def _opinion(self, poisoned: bool) -> Score:
        gain = 0.1 / self._round + 0.001
        benign, attack = (self._random.gauss(0.3 if poisoned else -gain, gain + 0.002) for _ in range(2))
        return Score(level_of(benign), level_of(attack))

    def _trust(self) -> None:
        excluded = bitmap_of(site for site, standing in enumerate(self._standings) if standing.excluded)
        levels = tuple(standing.trust for standing in self._standings)
        self._emit("TrustUpdated", round=self._round, trust=levels, excluded=excluded)

    def _open(self, phase: Phase) -> None:
        self._emit("PhaseOpened", round=self._round, phase=phase, deadline=self._time + PHASE_SECONDS)

    def _blob(self) -> dict[str, Any]:
        digest = self._random.randbytes(32)
        return {"hash": digest, "cid": raw_cid(digest)}

    def _send(self, event: str, /, **args: Any) -> None:
        self._block, self._time = self._block + 1, self._time + 1
        self._transaction, self._gas = self._random.randbytes(32), self._random.randrange(50_000, 150_000)
        self._emit(event, **args)

    def _emit(self, event: str, /, **args: Any) -> None:
        self.events.append(
            LedgerEvent(event, args, self._block, self._transaction, self._time, "", self._gas)
        )


class EventWatch(Watch):
    """Shows bare events. With no blocks or blobs behind them, there is nothing to audit."""

    def __init__(self, events: Sequence[LedgerEvent]) -> None:
        super().__init__("Synthetic history")
        self._blocks: Iterator[tuple[Head, list[LedgerEvent]]] = (
            (Head(event.block, event.transaction), [event]) for event in events
        )
        self._begin(ADDRESSES, self._blocks, events[-1].block)

    def read(self, seconds: float | None = None) -> None:
        self._extend(self._blocks, seconds)

    def tasks(self) -> list[Callable[[], None]]:
        return [self.read, self.check]

    def _run_audit(self) -> AuditReport:
        raise LedgerError("A synthetic history has no evidence.")
