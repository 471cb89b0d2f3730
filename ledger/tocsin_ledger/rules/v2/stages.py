"""How contracts/Rounds.sol leads from one stage to the next, step for step, as the events that it emits."""

from eth_utils.crypto import keccak

from tocsin_ledger.errors import Broken
from tocsin_ledger.rules.v1.members import Args, Expected, is_majority
from tocsin_ledger.rules.v2.cohorts import deal
from tocsin_ledger.rules.v2.contracts import pack_standing
from tocsin_ledger.rules.v2.gate import choose, judge
from tocsin_ledger.rules.v2.members import Membership
from tocsin_ledger.rules.v2.state import Machine, Play
from tocsin_ledger.rules.v2.steps import mix
from tocsin_ledger.rules.v2.trust import newcomer, settle
from tocsin_ledger.rules.v2.types import Outcome, Report, Standing
from tocsin_ledger.rules.v2.verifier import Recipe
from tocsin_ledger.terms import Ending, Phase, Verdict, bitmap_of, sites_of, words


class Stages:
    """At one block's time."""

    def __init__(self, machine: Machine, membership: Membership, time: int) -> None:
        self._state, self._membership, self._time = machine, membership, time

    def advance(self) -> Expected:
        state = self._state
        if self._time < state.deadline:
            awaited = sites_of(state.awaited) if state.phase else []
            early = f"The {words(state.phase)} phase was moved on {state.deadline - self._time} s before its deadline."
            raise Broken("deadline", early, awaited[0] if awaited else None)
        yield from self.close() if state.phase else self._start()

    def close(self) -> Expected:
        state, play = self._state, self._state.play
        if state.phase is Phase.SUBMIT:
            play.absent = state.awaited
            if any(not roster & play.absent for roster in play.cohorts):
                yield self._open(Phase.OPEN, play.keyed)
            else:
                yield from self._finish(Ending.NO_WHOLE_COHORT)
        elif state.phase is Phase.OPEN:
            if play.digests:
                yield self._open(Phase.SCORE, play.scorers, silent=play.absent)
            else:
                enough = len(play.marks) >= play.threshold
                yield from self._finish(Ending.NOTHING_OPENED if enough else Ending.NO_QUORUM)
        elif not is_majority(state.acted, play.scorers):
            yield from self._finish(Ending.NO_QUORUM)
        elif not state.revealing:
            yield self._open(state.phase, state.acted, revealing=True)
        else:
            play.withheld |= state.awaited
            yield from self._judge() if state.phase is Phase.SCORE else self._choose()

    def fall(self, recipe: Recipe, member: int) -> Expected:
        state, faulty = self._state, recipe.backers
        del state.recipes[recipe.height - 1 :]
        state.model_round, state.model, state.checkpointed = recipe.parent_round, recipe.parent, 0
        parent = {"parent_round": recipe.parent_round, "parent": recipe.parent}
        yield "ModelRefuted", {"round": recipe.round, "member": member, **parent, "faulty": faulty}
        yield self._set_standings(
            settle(state.round, state.standings, Outcome(faulty, (), (), faulty=faulty))
        )
        if state.phase:
            yield from self._end(Ending.VOID, 0, 0, 0)

    def _start(self) -> Expected:
        state, membership, sites = self._state, self._membership, self._membership.sites
        if not sites or 0 < state.terms.last_round <= state.round:
            return
        resting, regroup = membership.resting & sites, membership.regroups != state.regroups
        standings = state.standings + [newcomer()] * (sites.bit_length() - len(state.standings))
        dealt, cohorts, scorers = deal(
            state.round + 1, state.terms.cohort_size, sites, resting, regroup, standings
        )
        if not cohorts:
            return
        state.round, state.started_at, state.regroups = state.round + 1, self._time, membership.regroups
        threshold = membership.keyholders.bit_count() // 2 + 1
        state.play = Play(sites, list(cohorts), scorers, membership.keyed, threshold)
        line_up = {"key_epoch": membership.key_epoch, "sites": sites, "resting": resting, "regroup": regroup}
        yield self._event("RoundStarted", **line_up, cohorts=tuple(cohorts), scorers=scorers)
        yield self._set_standings(dealt)
        yield self._open(Phase.SUBMIT, sum(cohorts))

    def _open(self, phase: Phase, due: int, *, silent: int = 0, revealing: bool = False) -> tuple[str, Args]:
        state = self._state
        state.phase, state.revealing, state.deadline = (
            phase,
            revealing,
            self._time + state.terms.phase_seconds,
        )
        state.due, state.awaited, state.acted = due, due & ~silent, 0
        return self._event("PhaseOpened", phase=phase, revealing=revealing, deadline=state.deadline)

    def _judge(self) -> Expected:
        state, play = self._state, self._state.play
        opened = bitmap_of(play.digests)
        verdicts, weights, play.aside = judge(play.cohorts, opened, self._reports(state.acted))
        play.verdicts, play.weights = list(verdicts), list(weights)
        yield self._event(
            "CohortsJudged", opened=opened, verdicts=tuple(verdicts), weights=tuple(weights), aside=play.aside
        )
        if any(weights):
            yield self._open(Phase.COMMIT, play.scorers & ~play.withheld, silent=~state.acted)
        else:
            yield from self._finish(Ending.NOTHING_ACCEPTED)

    def _choose(self) -> Expected:
        play = self._state.play
        for candidates in set(play.candidates.values()):
            backers = bitmap_of(site for site, named in play.candidates.items() if named == candidates)
            if is_majority(backers, play.scorers):
                if step := choose(play.aside, self._reports(backers)):
                    yield self._commit(step, candidates[step - 1], backers)
                yield from self._finish(Ending.COMMITTED if step else Ending.NO_GAIN)
                return
        yield from self._finish(Ending.NO_AGREEMENT)

    def _commit(self, step: int, model: bytes, backers: int) -> tuple[str, Args]:
        state, play = self._state, self._state.play
        coefficients, divisor = mix(play.cohorts, play.weights, step)
        ingredients = tuple(
            (coefficient, play.cohorts[cohort].bit_count(), play.digests[cohort])
            for cohort, coefficient in enumerate(coefficients)
            if coefficient
        )
        descent = state.round, len(state.recipes) + 1, model, state.model_round, state.model
        recipe = Recipe(*descent, backers, play.largest, divisor, ingredients).to_bytes()
        state.recipes.append(keccak(recipe))
        state.model_round, state.model, state.checkpointed = state.round, model, 0
        return self._event("ModelCommitted", step=step, model=model, recipe=recipe)

    def _finish(self, ending: Ending) -> Expected:
        state, play = self._state, self._state.play
        missed, invalid = play.blame()
        verdicts = play.verdicts or [Verdict.SKIPPED] * len(play.cohorts)
        outcome = Outcome(play.sites, play.cohorts, verdicts, missed, invalid, play.withheld)
        yield self._set_standings(settle(state.round, state.standings, outcome))
        yield from self._end(ending, missed, invalid, play.withheld)

    def _end(self, ending: Ending, missed: int, invalid: int, faulty: int) -> Expected:
        state = self._state
        state.phase, state.revealing, state.deadline = (
            Phase.IDLE,
            False,
            state.started_at + state.terms.interval,
        )
        yield self._event(
            "RoundEnded", ending=ending, missed=missed, invalid=invalid, faulty=faulty, time=self._time
        )
        if self._time >= state.deadline:
            yield from self._start()

    def _set_standings(self, standings: list[Standing]) -> tuple[str, Args]:
        self._state.standings = list(standings)
        return self._event("TrustUpdated", standings=tuple(map(pack_standing, standings)))

    def _reports(self, sites: int) -> list[Report]:
        return [Report(site, self._state.play.scores[site]) for site in sites_of(sites)]

    def _event(self, name: str, **args: object) -> tuple[str, Args]:
        return name, {"round": self._state.round, **args}
