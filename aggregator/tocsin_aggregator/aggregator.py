"""An aggregator's duties. They need no secret, so every site runs them too, after waiting its turn."""

import logging
import time
from pathlib import Path
from typing import Self

from tocsin_aggregator.stand_in import patience, turn
from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.member.duties import Duty
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.model_store import ModelStore
from tocsin_ledger.member.phase_age import PhaseClock
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.checkpoints import encode_checkpoint
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.terms import Phase, sites_of, words

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
"""Between one member and the next, when a phase is to be moved on."""
LONGEST_QUEUE = 20


class Aggregator:
    def __init__(self, federation: Federation, models: ModelStore, clock: PhaseClock) -> None:
        self.federation, self.models, self.clock = federation, models, clock
        self._started = time.monotonic()
        self._checkpoint: tuple[Blob, float] | None = None

    @classmethod
    def at(cls, federation: Federation, state: Path) -> Self:
        return cls(federation, ModelStore.of(federation, state), PhaseClock())

    def duties(self) -> list[Duty]:
        return [self.publish_opening, self.publish_checkpoint, self.move_on]

    def publish_opening(self) -> None:
        round_ = self.federation.history.latest
        if round_ and round_.phase >= Phase.OPEN and self.federation.me.number not in round_.openings:
            self._open_and_post(self.models.sums(round_))

    def open_for_scoring(self, round_: Round) -> RoundSums | None:
        """Opens what it can: from posted openings or, in its turn, from the shares. None means wait for more."""
        history, me, sums = self.federation.history, self.federation.me.number, self.models.sums(round_)
        age, openable = self.clock.age(round_), round_.openable_cohorts()
        if not round_.openings:  # checking one will take the updates, so the wait is spent on them
            sums.fetch_updates(site for cohort in openable for site in sites_of(round_.cohorts[cohort]))
        sums.open_from_hints(openable)
        # A posted opening that leaves a cohort shut is wrong or withheld: no use waiting for another.
        if sums.lacking(openable) and (round_.openings or age >= patience(history, me, round_.scorers)):
            if sums.openings or round_.openings:
                log.warning(
                    "No posted opening covers every cohort; combining the shares.",
                    extra={"round": round_.number},
                )
            self._open_and_post(sums)
        pending = [cohort for cohort in sums.lacking(openable) if not sums.hopeless(cohort)]
        pending += sums.lacking(round_.awaited_cohorts())
        return sums if not pending or age >= history.terms.phase_seconds / 2 else None

    def _open_and_post(self, sums: RoundSums) -> None:
        """A member posts once a round, so before sites score it waits until it can open every cohort."""
        round_, me = sums.round, self.federation.me
        sums.open_from_shares(round_.openable_cohorts())
        early = round_.phase is Phase.OPEN and sums.lacking(round_.whole_cohorts())
        if early or not sums.openings or me.number in round_.openings or not me.present:
            return
        blob = self.federation.ipfs.put(sums.envelopes.openings.encode(sums.openings))
        self.federation.call("Rounds", "postOpening", round_.number, blob.hash, blob.cid)
        log.info(
            "Opened %d of %d cohorts.",
            len(sums.openings),
            len(round_.cohorts),
            extra={"round": round_.number},
        )

    def publish_checkpoint(self) -> None:
        """Pins the latest model, and posts it unless someone ahead in the queue has posted the right CID."""
        history, me = self.federation.history, self.federation.me
        model = history.model
        if self._checkpoint is None or self._checkpoint[0].hash != model.hash:
            blob = self.federation.ipfs.put(encode_checkpoint(self.models.weights(model)))
            self._checkpoint = blob, time.monotonic()
        blob, since = self._checkpoint
        posted = any(posting.blob == blob for posting in model.checkpoints)
        if (
            not posted
            and me.present
            and time.monotonic() - since >= patience(history, me.number, history.present)
        ):
            self.federation.call("Rounds", "postCheckpoint", model.round, blob.cid)

    def move_on(self) -> None:
        history = self.federation.history
        round_ = history.latest
        delay = TURN_SECONDS * min(turn(history, self.federation.me.number, history.present), LONGEST_QUEUE)
        if round_ and round_.phase is not Phase.IDLE:
            overdue = self.clock.age(round_) - history.terms.phase_seconds
        elif history.finished or history.line_up.bit_count() < history.terms.cohort_size:
            return
        elif round_:
            overdue = self.clock.age(round_) - max(history.next_start - round_.ended_at, 0)
        else:
            overdue = time.monotonic() - self._started
        if overdue < delay:
            return
        number, phase = (round_.number, round_.phase) if round_ else (0, Phase.IDLE)
        # A trial runs at the last block's time, and an idle chain makes no block until one is sent.
        self.federation.call("Rounds", "advance", number, phase, despite=["TooEarly"])
        if round_ and phase is not Phase.IDLE:
            absent = ", ".join(map(history.name, round_.awaited()))
            log.warning("The %s phase expired without %s.", words(phase), absent, extra={"round": number})
