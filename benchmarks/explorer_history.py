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
from tocsin_ledger.rules.v2.contracts import pack_standing
from tocsin_ledger.terms import Addresses, Ending, Phase, Verdict, bitmap_of, sites_of
from tocsin_web.explorer.source import Watch

ADDRESSES = Addresses(
    31337, *(f"0x{number:040x}" for number in range(1, 5)), first_block=1, version=LEDGER_VERSION
)
PHASE_SECONDS = 600
KEYHOLDERS = 7


class SyntheticHistory:
    """Every tenth site poisons, and now and then a site sends nothing or something invalid.

    A model that is committed in a round divisible by `false_every` is refuted.
    """

    def __init__(self, names: Sequence[str], rounds: int, seed: int = 0, false_every: int = 50) -> None:
        self._false_every = false_every
        self.events: list[LedgerEvent] = []
        self._random = random.Random(seed)
        self._block, self._time, self._transaction, self._gas = 0, 1_800_000_000, b"", 0
        self._sites = bitmap_of(range(len(names)))
        self._poisoners = bitmap_of(range(4, len(names), 10))
        self._keyholders = bitmap_of(range(min(KEYHOLDERS, len(names))))
        self._standings = [rules.newcomer() for _ in names]
        self._committed = [0]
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
        self._send("KeyholdersSet", epoch=1, keyholders=self._keyholders, bits=2048)
        for member in sites_of(self._keyholders):
            self._send("KeyPublished", member=member, epoch=1, modulus=bytes(256), proof=b"", time=self._time)
        terms = {"cohort_size": 3, "phase_seconds": PHASE_SECONDS, "interval": 0, "last_round": 0}
        blob = self._blob()
        origin = {"model": blob["hash"], "cid": blob["cid"], "predecessor": ""}
        self._send("Deployed", version=LEDGER_VERSION, terms=terms, charter="{}", origin=origin)

    def _play(self) -> None:
        number, chance = self._round, self._random.random
        self._standings, cohorts, scorers = rules.deal(number, 3, self._sites, 0, False, self._standings)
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
        opened = bitmap_of(i for i, roster in enumerate(cohorts) if not roster & (missed | invalid))
        verdicts, ending = [Verdict.SKIPPED] * len(cohorts), Ending.NOTHING_OPENED
        if opened:
            self._send(
                "SumsOpened", round=number, member=0, cohorts=opened, sums=bytes(64 * opened.bit_count())
            )
            verdicts, weights, aside = self._score(cohorts, opened, scorers)
            ending = self._vote(scorers, aside) if any(weights) else Ending.NOTHING_ACCEPTED
        outcome = Outcome(self._sites, cohorts, verdicts, missed, invalid)
        self._standings = rules.settle(number, self._standings, outcome)
        self._trust()
        self._emit("RoundEnded", round=number, ending=ending, missed=missed, invalid=invalid, time=self._time)
        if ending is Ending.COMMITTED and number % self._false_every == 0:
            self._refute(scorers)
        self._send("AlertsPosted", member=self._random.choice(senders), time=self._time, **self._blob())

    def _score(
        self, cohorts: Sequence[int], opened: int, scorers: int
    ) -> tuple[list[Verdict], list[int], int]:
        reports = self._hear(Phase.SCORE, scorers, [bool(roster & self._poisoners) for roster in cohorts])
        verdicts, weights, aside = rules.judge(cohorts, opened, reports)
        self._emit(
            "CohortsJudged", round=self._round, opened=opened, verdicts=verdicts, weights=weights, aside=aside
        )
        return verdicts, weights, aside

    def _vote(self, scorers: int, aside: int) -> Ending:
        candidates = tuple(self._random.randbytes(32) for _ in range(rules.STEPS))
        ballots = self._hear(Phase.COMMIT, scorers, [False] * rules.STEPS, candidates=candidates)
        if step := rules.choose(aside, ballots):
            self._emit("ModelCommitted", round=self._round, step=step, model=candidates[step - 1])
            self._committed.append(self._round)
        return Ending.COMMITTED if step else Ending.NO_GAIN

    def _hear(self, phase: Phase, scorers: int, poisoned: Sequence[bool], **named: Any) -> list[Report]:
        self._open(phase)
        for site in sites_of(scorers):
            self._send(
                "Pledged", round=self._round, phase=phase, site=site, digest=self._random.randbytes(32)
            )
        self._open(phase, revealing=True)
        reports = [Report(site, encode_scores(map(self._opinion, poisoned))) for site in sites_of(scorers)]
        for report in reports:
            event = "BallotCast" if named else "ScoresReported"
            self._send(event, round=self._round, site=report.site, scores=report.scores, **named)
        return reports

    def _refute(self, faulty: int) -> None:
        self._committed.pop()
        parent = self._committed[-1]
        self._send("ModelAccused", member=0, recipe=b"", parent=b"")
        self._send("TrueModelShown", member=0, recipe=b"", model=b"")
        self._emit(
            "ModelRefuted", round=self._round, member=0, parent_round=parent, parent=b"", faulty=faulty
        )
        self._standings = rules.settle(self._round, self._standings, Outcome(faulty, (), (), faulty=faulty))
        self._trust()

    def _opinion(self, poisoned: bool) -> Score:
        gain = 0.1 / self._round + 0.001
        benign, attack = (self._random.gauss(0.3 if poisoned else -gain, gain + 0.002) for _ in range(2))
        return Score(level_of(benign), level_of(attack), poisoned, poisoned)

    def _trust(self) -> None:
        self._emit("TrustUpdated", round=self._round, standings=tuple(map(pack_standing, self._standings)))

    def _open(self, phase: Phase, revealing: bool = False) -> None:
        deadline = self._time + PHASE_SECONDS
        self._emit("PhaseOpened", round=self._round, phase=phase, revealing=revealing, deadline=deadline)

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
