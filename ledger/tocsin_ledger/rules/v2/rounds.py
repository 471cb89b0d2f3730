"""What members' calls to contracts/rounds/ do, step for step: a call's first event in, the events that follow out."""

from eth_utils.crypto import keccak

from tocsin_ledger.errors import Broken
from tocsin_ledger.rules.v1.members import Args, Expected, is_majority
from tocsin_ledger.rules.v2.contracts import pledge_of
from tocsin_ledger.rules.v2.members import Membership
from tocsin_ledger.rules.v2.scores import BALLOT_BYTES, SCORE_BYTES, STEPS
from tocsin_ledger.rules.v2.stages import Stages
from tocsin_ledger.rules.v2.state import Machine
from tocsin_ledger.rules.v2.verifier import Case, Recipe, check_sums
from tocsin_ledger.terms import Phase, bitmap_of, sites_of, words
from tocsin_sealing.commitments import add_points, is_on_curve

PLEDGE_BYTES = 30  # what the contract keeps of the hash


class Call:
    """One member's call, at one block's time."""

    def __init__(self, machine: Machine, membership: Membership, time: int, args: Args) -> None:
        self._state, self._play, self._membership, self._args = machine, machine.play, membership, args
        self._member: int = args["site"] if "site" in args else args["member"]
        self._stages = Stages(machine, membership, time)

    def act(self, name: str) -> Expected:
        match name:
            case "UpdateSubmitted":
                closes = self._submit()
            case "SharesPosted":
                closes = self._share()
            case "MarksSeconded":
                closes = self._second()
            case "SumsOpened":
                closes = self._open()
            case "Pledged":
                closes = self._pledge()
            case "ScoresReported":
                closes = self._reveal(Phase.SCORE, (0, len(self._play.cohorts) * SCORE_BYTES))
            case "BallotCast":
                closes = self._reveal(Phase.COMMIT, (STEPS, BALLOT_BYTES))
            case "CheckpointPosted":
                closes = self._post_checkpoint()
            case _:
                return self._plead(name)
        return self._stages.close() if closes else iter(())

    def _submit(self) -> bool:
        closes = self._take_turn(Phase.SUBMIT)
        point = self._args["commitment"]["x"], self._args["commitment"]["y"]
        self._require(is_on_curve(point), "commitment", "Its commitment is not a point of the curve.")
        self._play.commitments[self._member] = point
        return closes

    def _share(self) -> bool:
        state, play, member = self._state, self._play, self._member
        self._expect(Phase.OPEN, Phase.SCORE)
        self._require(play.keyed >> member & 1, "phase", "It posted totals and had no key in this round.")
        self._once(bitmap_of(play.marks))
        play.marks[member] = self._args["invalid"], self._args["unfetched"]
        if state.phase is not Phase.OPEN:
            return False
        state.awaited &= ~(1 << member)
        return self._none_is_left()

    def _second(self) -> bool:
        marks, added = self._play.marks, self._args["invalid"]
        self._expect(Phase.OPEN, Phase.OPEN)
        self._require(self._member in marks, "phase", "It seconded marks and had posted no totals.")
        invalid, unfetched = marks[self._member]
        self._require(added & ~invalid, "phase", "It seconded marks that it had made already.")
        marks[self._member] = invalid | added, unfetched
        return self._none_is_left()

    def _open(self) -> bool:
        play, cohorts = self._play, self._args["cohorts"]
        self._expect(Phase.OPEN, Phase.OPEN)
        self._require(not cohorts & ~play.vouched(), "opening", "It opened a cohort that had to stay sealed.")
        self._require(cohorts & ~bitmap_of(play.digests), "opening", "It opened nothing that was not open.")
        places = sites_of(cohorts)
        commitments = [add_points(play.commitments[s] for s in sites_of(play.cohorts[c])) for c in places]
        digests = check_sums(self._state.shape, play.largest, commitments, self._args["sums"])
        if digests is None:
            raise Broken(
                "sums", "The sums that it opened are not those of the committed updates.", self._member
            )
        play.digests.update(zip(places, digests, strict=True))
        return self._none_is_left()

    def _none_is_left(self) -> bool:
        play, late = self._play, self._state.awaited.bit_count()
        return not (play.vouched(late) | play.disputed()) & ~bitmap_of(play.digests)

    def _pledge(self) -> bool:
        self._expect(Phase.SCORE, Phase.COMMIT)
        self._require(self._args["phase"] == self._state.phase, "phase", "It pledged for another phase.")
        self._play.pledges[self._member] = self._args["digest"][:PLEDGE_BYTES]
        return self._take_turn(self._state.phase)

    def _reveal(self, phase: Phase, lengths: tuple[int, int]) -> bool:
        state, play, member = self._state, self._play, self._member
        closes = self._take_turn(phase, revealing=True)
        scores, candidates = self._args["scores"], self._args.get("candidates", ())
        self._require((len(candidates), len(scores)) == lengths, "score", "Its scores have the wrong length.")
        digest = pledge_of(state.contract, state.round, phase, member, self._args["salt"], scores, candidates)
        self._require(
            digest.startswith(play.pledges[member]), "score", "It revealed something else than it pledged."
        )
        play.scores[member] = scores
        if candidates:
            play.candidates[member] = candidates
        return closes

    def _post_checkpoint(self) -> bool:
        latest = self._args["round"] == self._state.model_round
        self._require(latest, "phase", "It posted a checkpoint of a model that was not the latest.")
        self._membership.require_present(self._member)
        self._state.checkpointed = self._once(self._state.checkpointed)
        return False

    def _plead(self, name: str) -> Expected:
        state, args, member = self._state, self._args, self._member
        self._membership.require_present(member)
        claim = keccak(args["recipe"])
        self._require(claim in state.recipes, "refutation", "It disputed a model that did not stand.")
        recipe = Recipe.from_bytes(args["recipe"])
        if name == "ModelAccused":
            state.cases[member] = Case(claim)
        case = state.cases.get(member, Case())
        self._require(
            case.recipe == claim, "refutation", "It gave evidence in a case that it had not opened."
        )
        if name == "ModelAccused":
            sound = case.accuse(state.shape, recipe, args["parent"])
        elif name == "SliceRecomputed":
            sound = case.recompute(state.shape, recipe, args["parent"], args["sums"])
        else:
            sound = case.convict(state.shape, recipe, args["model"])
        self._require(sound, "refutation", f"Its evidence does not refute round {recipe.round}'s model.")
        return self._stages.fall(recipe, member) if name == "TrueModelShown" else iter(())

    def _take_turn(self, phase: Phase, *, revealing: bool = False) -> bool:
        """Whether that ends the stage."""
        state = self._state
        self._expect(phase, phase)
        due = state.due >> self._member & 1 and state.revealing == revealing
        self._require(due, "phase", f"It acted in the {words(phase)} phase and was not due.")
        state.acted = self._once(state.acted)
        state.awaited &= ~state.acted
        return not state.awaited and (
            state.acted == state.due or is_majority(state.acted, self._play.scorers)
        )

    def _expect(self, first: Phase, last: Phase) -> None:
        state, number = self._state, self._args["round"]
        if number != state.round or not first <= state.phase <= last:
            when = f"while round {state.round} was in the {words(state.phase)} phase"
            raise Broken("phase", f"It acted for round {number}'s {words(first)} phase {when}.", self._member)

    def _once(self, members: int) -> int:
        self._require(not members >> self._member & 1, "phase", "It acted twice where once is allowed.")
        return members | 1 << self._member

    def _require(self, condition: object, rule: str, sentence: str) -> None:
        if not condition:
            raise Broken(rule, sentence, self._member)
