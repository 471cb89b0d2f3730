"""A site's duties in a round: submit, score and vote."""

import logging
from collections.abc import Callable
from pathlib import Path

from tocsin_ledger.blobs.blob import Posting, sha256
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.model_store import ModelStore
from tocsin_ledger.member.phase_age import PhaseClock
from tocsin_ledger.record.agreement import standings_before
from tocsin_ledger.record.history import public_key
from tocsin_ledger.record.isolation import RECENT_ROUNDS
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.checkpoints import hash_of
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.terms import Phase, bitmap_of
from tocsin_node.devices.gateway import Gateway
from tocsin_node.learning.learner import Learner
from tocsin_node.learning.view import RoundView
from tocsin_node.rounds.once_per_round import OncePerRound
from tocsin_node.rounds.pace import Pace
from tocsin_sealing import Sealer

log = logging.getLogger(__name__)


class Site:
    def __init__(
        self,
        federation: Federation,
        models: ModelStore,
        clock: PhaseClock,
        opened: Callable[[Round], RoundSums | None],
        state: Path,
        learner: Callable[[], Learner],
        gateway: Gateway | None = None,
    ) -> None:
        """`opened` gives a round's sums once they are fit to score, and `learner` one with the site's current flows."""
        self._federation, self._models, self._clock = federation, models, clock
        self._opened, self._learner, self._gateway = opened, learner, gateway
        self._once = OncePerRound(state / "update.journal", "update")
        self._pace = Pace(federation, state / "pace.journal")
        self._sealer: Sealer | None = None
        self._recognised: Posting | None = None

    def submit_update(self) -> None:
        if (
            not (round_ := self._due(Phase.SUBMIT))
            or not self._pace.admits(round_)
            or self._awaits_devices(round_)
        ):
            return
        me = self._federation.me.number
        envelopes = Envelopes(self._federation.history, round_)
        data = self._once.once(
            round_.number, envelopes.update_header(me), lambda: self._seal(round_, envelopes)
        )
        blob = self._federation.ipfs.put(data)
        self._federation.call("Rounds", "submit", round_.number, blob.hash, blob.cid)
        log.info("Submitted an update.", extra={"round": round_.number, "cid": blob.cid})

    def recognise_own_update(self) -> None:
        round_ = self._federation.history.latest
        posting = round_.updates.get(self._federation.me.number) if round_ else None
        if round_ and posting and posting is not self._recognised:
            if sha256(self._once.entry(round_.number) or b"") != posting.blob.hash:
                raise LedgerError(
                    f"Round {round_.number} holds an update in this site's name that this node did not make: "
                    "a second copy of the node is running, or its account is being impersonated."
                )
            self._recognised = posting

    def score_sums(self) -> None:
        if not (round_ := self._due(Phase.SCORE)) or not (sums := self._opened(round_)):
            return
        opened = sorted(sums.openings)
        weights = self._models.weights(round_.parent)
        scores = self._learner().score(self._view(round_), weights, sums.values(opened))
        self._federation.call("Rounds", "score", round_.number, sums.hash(opened), bitmap_of(opened), scores)
        log.info("Scored %d of %d cohorts.", len(opened), len(round_.cohorts), extra={"round": round_.number})

    def cast_ballot(self) -> None:
        if not (round_ := self._due(Phase.COMMIT)):
            return
        candidates = self._models.candidates(round_)
        ballot = self._learner().vote(self._view(round_), self._models.weights(round_.parent), candidates)
        self._federation.call("Rounds", "vote", round_.number, [hash_of(each) for each in candidates], ballot)
        log.info("Voted.", extra={"round": round_.number})

    def prepare_masks(self) -> None:
        """Most of sealing does not depend on the update, so it is done while the site waits."""
        history = self._federation.history
        if (key := history.key) and history.line_up >> self._federation.me.number & 1:
            public = public_key(key)
            if self._sealer is None or self._sealer.key != public:
                self._sealer = Sealer(public)
            self._sealer.prepare(
                history.charter.packing.plaintext_count(history.charter.weight_count, public.bits)
            )

    def _due(self, phase: Phase) -> Round | None:
        round_ = self._federation.history.latest
        return (
            round_
            if round_ and round_.phase is phase and self._federation.me.number in round_.awaited()
            else None
        )

    def _awaits_devices(self, round_: Round) -> bool:
        if self._gateway is None or self._once.entry(round_.number):
            return False
        weights, age = self._models.weights(round_.parent), self._clock.age(round_)
        return not self._gateway.gather(round_.number, weights, age, self._federation.history.terms)

    def _seal(self, round_: Round, envelopes: Envelopes) -> bytes:
        me, charter = self._federation.me.number, self._federation.history.charter
        context = envelopes.context(me)
        if context.roster.bit_count() < charter.cohort_size:
            raise LedgerError("The chain shows this site a cohort smaller than the charter allows.")
        learner, view = self._learner(), self._view(round_)
        proposal = learner.propose(view, self._models.weights(round_.parent))
        levels = learner.quantise(view, self._gateway.blend(proposal) if self._gateway else proposal)
        sealer = self._sealer if self._sealer and self._sealer.key == envelopes.key else Sealer(envelopes.key)
        sealed = sealer.seal(envelopes.packing.pack(levels, envelopes.key.bits), context)
        return envelopes.encode_update(me, sealed, self._federation.sender.account)

    def _view(self, round_: Round) -> RoundView:
        rounds = self._federation.history.rounds
        recent = (rounds[n] for n in range(round_.number - RECENT_ROUNDS, round_.number) if n in rounds)
        return RoundView(
            round_.number,
            self._federation.me.number,
            round_.cohorts,
            standings_before(round_),
            # A keyholder can open with the others' shares and post none of its own, so every whole cohort counts.
            [earlier.cohorts[c] for earlier in recent if earlier.shares for c in earlier.whole_cohorts()],
        )
