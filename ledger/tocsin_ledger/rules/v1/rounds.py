"""What contracts/Rounds.sol does, step for step: a call's first event in, the events that must follow out."""

from dataclasses import dataclass, field

from tocsin_ledger.errors import Broken
from tocsin_ledger.rules.v1.cohorts import deal
from tocsin_ledger.rules.v1.gate import choose, judge
from tocsin_ledger.rules.v1.members import Args, Expected, Membership, is_majority
from tocsin_ledger.rules.v1.scores import BALLOT_BYTES, SCORE_BYTES, STEPS
from tocsin_ledger.rules.v1.trust import newcomer, settle
from tocsin_ledger.rules.v1.types import Outcome, Report, Standing
from tocsin_ledger.terms import Ending, Phase, Terms, Verdict, bitmap_of, sites_of, words


@dataclass
class Claims:
    """What the scorers of one phase said."""

    claims: dict[int, tuple[tuple[bytes, ...], int]] = field(default_factory=dict)
    scores: dict[int, bytes] = field(default_factory=dict)

    def agreed(self, due: int) -> list[Report]:
        for claim in set(self.claims.values()):
            supporters = bitmap_of(site for site, own in self.claims.items() if own == claim)
            if is_majority(supporters, due):
                return [Report(site, self.scores[site]) for site in sites_of(supporters)]
        return []


@dataclass
class Play:
    """What is forgotten when the next round starts."""

    keyholders: int = 0
    scorers: int = 0
    missed: int = 0
    whole: int = 0
    hinted: int = 0
    marks: dict[int, tuple[int, int]] = field(default_factory=dict)
    reports: Claims = field(default_factory=Claims)
    ballots: Claims = field(default_factory=Claims)
    verdicts: list[int] = field(default_factory=list)


@dataclass
class Machine:
    terms: Terms
    round: int = 0
    phase: Phase = Phase.IDLE
    deadline: int = 0
    started_at: int = 0
    model_round: int = 0
    checkpointed: int = 0
    due: int = 0
    acted: int = 0
    standings: list[Standing] = field(default_factory=list)
    cohorts: list[int] = field(default_factory=list)
    play: Play = field(default_factory=Play)


class Call:
    """One call to the contract, at one block's time."""

    def __init__(self, machine: Machine, membership: Membership, time: int) -> None:
        self._state, self._membership, self._time = machine, membership, time

    def act(self, name: str, args: Args) -> Expected:
        state, play = self._state, self._state.play
        member = args["site"] if "site" in args else args["member"]
        match name:
            case "UpdateSubmitted":
                self._take_turn(args, Phase.SUBMIT)
            case "SharesPosted":
                self._expect(args["round"], member, Phase.OPEN, Phase.SCORE)
                if not play.keyholders >> member & 1:
                    raise Broken("phase", "It posted shares and holds no key share.", member)
                shared = _once(bitmap_of(play.marks), member)
                play.marks[member] = args["invalid"], args["unfetched"]
                if state.phase is not Phase.OPEN:
                    return
                state.acted = shared
            case "OpeningPosted":
                self._expect(args["round"], member, Phase.OPEN, Phase.COMMIT)
                self._membership.require_present(member)
                play.hinted = _once(play.hinted, member)
                return
            case "ScoresReported":
                self._take_turn(args, Phase.SCORE)
                if args["opened"] & ~play.whole or len(args["scores"]) != len(state.cohorts) * SCORE_BYTES:
                    raise Broken("score", "Its report does not fit the round's whole cohorts.", member)
                play.reports.claims[member] = (args["sums"],), args["opened"]
                play.reports.scores[member] = args["scores"]
            case "BallotCast":
                self._take_turn(args, Phase.COMMIT)
                if (len(args["candidates"]), len(args["scores"])) != (STEPS, BALLOT_BYTES):
                    raise Broken("score", "Its ballot has the wrong length.", member)
                play.ballots.claims[member] = args["candidates"], 0
                play.ballots.scores[member] = args["scores"]
            case "CheckpointPosted":
                if args["round"] != state.model_round:
                    raise Broken(
                        "phase", "It posted a checkpoint of a model that was not the latest.", member
                    )
                self._membership.require_present(member)
                state.checkpointed = _once(state.checkpointed, member)
                return
        if state.acted == state.due:
            yield from self._close()

    def advance(self) -> Expected:
        state = self._state
        if self._time < state.deadline:
            awaited = sites_of(state.due & ~state.acted) if state.phase else []
            early = f"The {words(state.phase)} phase was moved on {state.deadline - self._time} s before its deadline."
            raise Broken("deadline", early, awaited[0] if awaited else None)
        yield from self._close() if state.phase else self._start()

    def _start(self) -> Expected:
        state, sites = self._state, self._membership.line_up
        if not sites or 0 < state.terms.last_round <= state.round:
            return
        standings = state.standings + [newcomer()] * (sites.bit_length() - len(state.standings))
        dealt, cohorts, scorers = deal(
            state.round + 1, state.terms.cohort_size, sites, standings, state.cohorts
        )
        if not cohorts:
            return
        state.round, state.started_at, state.cohorts = state.round + 1, self._time, list(cohorts)
        state.play = Play(self._membership.keyholders, scorers)
        line_up = {"key_epoch": self._membership.key_epoch, "sites": sites}
        yield self._event("RoundStarted", **line_up, cohorts=tuple(cohorts), scorers=scorers)
        yield self._set_standings(dealt)
        yield self._open(Phase.SUBMIT, sum(cohorts))

    def _open(self, phase: Phase, due: int) -> tuple[str, Args]:
        state = self._state
        state.phase, state.due, state.acted = phase, due, 0
        state.deadline = self._time + state.terms.phase_seconds
        return self._event("PhaseOpened", phase=phase, deadline=state.deadline)

    def _close(self) -> Expected:
        state = self._state
        if not is_majority(state.acted, state.due):
            submitting = state.phase is Phase.SUBMIT
            yield from self._end(Ending.NO_QUORUM, 0, 0) if submitting else self._settle(Ending.NO_QUORUM)
        elif state.phase is Phase.SUBMIT:
            yield from self._close_submit()
        elif state.phase is Phase.OPEN:
            yield self._open(Phase.SCORE, state.play.scorers)
        elif state.phase is Phase.SCORE:
            yield from self._close_score()
        else:
            yield from self._close_commit()

    def _close_submit(self) -> Expected:
        state, play = self._state, self._state.play
        play.missed = state.due & ~state.acted
        play.whole = bitmap_of(i for i, roster in enumerate(state.cohorts) if not roster & play.missed)
        if play.whole:
            yield self._open(Phase.OPEN, play.keyholders)
        else:
            yield from self._settle(Ending.NO_WHOLE_COHORT)

    def _close_score(self) -> Expected:
        state, play = self._state, self._state.play
        if not (reports := play.reports.agreed(play.scorers)):
            yield from self._settle(Ending.NO_AGREEMENT)
            return
        (sums,), opened = play.reports.claims[reports[0].site]
        verdicts, weights = judge(state.standings, state.cohorts, opened, reports)
        play.verdicts = list(verdicts)
        yield self._event(
            "CohortsJudged", sums=sums, opened=opened, verdicts=tuple(verdicts), weights=tuple(weights)
        )
        if Verdict.ACCEPTED in verdicts:
            yield self._open(Phase.COMMIT, play.scorers)
        else:
            yield from self._settle(Ending.NOTHING_ACCEPTED)

    def _close_commit(self) -> Expected:
        state, play = self._state, self._state.play
        if not (ballots := play.ballots.agreed(play.scorers)):
            yield from self._settle(Ending.NO_AGREEMENT)
        elif step := choose(state.standings, ballots):
            state.model_round, state.checkpointed = state.round, 0
            yield self._event(
                "ModelCommitted", step=step, model=play.ballots.claims[ballots[0].site][0][step - 1]
            )
            yield from self._settle(Ending.COMMITTED, step)
        else:
            yield from self._settle(Ending.NO_GAIN)

    def _settle(self, ending: Ending, step: int = 0) -> Expected:
        state, play = self._state, self._state.play
        senders = sum(state.cohorts) & ~play.missed
        invalid = self._by_majority([invalid for invalid, _ in play.marks.values()], senders)
        marked = self._by_majority(
            [invalid | unfetched for invalid, unfetched in play.marks.values()], senders
        )
        outcome = Outcome(
            cohorts=state.cohorts,
            missed=play.missed | marked & ~invalid,
            invalid=invalid,
            verdicts=play.verdicts or [Verdict.SKIPPED] * len(state.cohorts),
            reports=play.reports.agreed(play.scorers),
            ballots=play.ballots.agreed(play.scorers),
            step=step,
        )
        settled, cohorts = settle(state.round, state.terms.cohort_size, state.standings, outcome)
        state.cohorts = list(cohorts)
        yield self._set_standings(settled)
        yield from self._end(ending, outcome.missed, invalid)

    def _end(self, ending: Ending, missed: int, invalid: int) -> Expected:
        state = self._state
        state.phase, state.deadline = Phase.IDLE, state.started_at + state.terms.interval
        yield self._event("RoundEnded", ending=ending, missed=missed, invalid=invalid, time=self._time)
        if self._time >= state.deadline:
            yield from self._start()

    def _set_standings(self, standings: list[Standing]) -> tuple[str, Args]:
        self._state.standings = list(standings)
        excluded = bitmap_of(site for site, standing in enumerate(standings) if standing.excluded)
        return self._event("TrustUpdated", trust=tuple(s.trust for s in standings), excluded=excluded)

    def _by_majority(self, marks: list[int], senders: int) -> int:
        keyholders = self._state.play.keyholders.bit_count()
        return bitmap_of(
            s for s in sites_of(senders) if 2 * sum(mark >> s & 1 for mark in marks) > keyholders
        )

    def _take_turn(self, args: Args, phase: Phase) -> None:
        self._expect(args["round"], site := args["site"], phase, phase)
        if not self._state.due >> site & 1:
            raise Broken("phase", f"It acted in the {words(phase)} phase and was not due.", site)
        self._state.acted = _once(self._state.acted, site)

    def _expect(self, number: int, member: int, first: Phase, last: Phase) -> None:
        state = self._state
        if number != state.round or not first <= state.phase <= last:
            when = f"while round {state.round} was in the {words(state.phase)} phase"
            raise Broken("phase", f"It acted for round {number}'s {words(first)} phase {when}.", member)

    def _event(self, name: str, **args: object) -> tuple[str, Args]:
        return name, {"round": self._state.round, **args}


def _once(members: int, member: int) -> int:
    if members >> member & 1:
        raise Broken("phase", "It acted twice where once is allowed.", member)
    return members | 1 << member
