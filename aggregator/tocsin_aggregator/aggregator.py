"""An aggregator's duties. They need no secret, so every site runs them too, after waiting its turn."""

import logging
import time
from pathlib import Path

from tocsin_aggregator.clock import PhaseClock, turn
from tocsin_aggregator.line import ModelLine
from tocsin_aggregator.loop import Duty
from tocsin_ledger.blobs import Blob
from tocsin_ledger.checkpoints import encode_checkpoint
from tocsin_ledger.federation import Federation
from tocsin_ledger.records import Phase, Round, words

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5
"""Between one member and the next, when a phase is to be moved on."""
LONGEST_QUEUE = 20
LONGEST_GRACE = 10.0


class Aggregator:
    def __init__(self, federation: Federation, state: Path) -> None:
        self.federation = federation
        self.line = ModelLine(federation, state / "weights.bin")
        self.clock = PhaseClock()
        self._started = time.monotonic()
        self._checkpoint: tuple[Blob, float] | None = None

    def duties(self) -> list[Duty]:
        return [self.publish_opening, self.publish_checkpoint, self.move_on]

    def publish_opening(self) -> None:
        round_ = self.federation.history.latest
        if round_ and round_.phase >= Phase.OPEN and self.federation.me.number not in round_.openings:
            self.open_and_post(round_)

    def open_and_post(self, round_: Round) -> None:
        """A member posts once a round, so before sites score it waits until it can open every cohort."""
        sums, openable = self.line.sums(round_), round_.openable_cohorts()
        sums.open_from_shares(openable)
        me = self.federation.me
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
            blob = self.federation.ipfs.put(encode_checkpoint(self.line.weights(model)))
            self._checkpoint = blob, time.monotonic()
        blob, since = self._checkpoint
        posted = any(posting.blob == blob for posting in model.checkpoints)
        if not posted and me.present and time.monotonic() - since >= self.patience(history.present):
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

    def patience(self, among: int) -> float:
        """How long this member leaves a job to those ahead of it. All act within two fifths of a phase."""
        history = self.federation.history
        grace = min(history.terms.phase_seconds / 10, LONGEST_GRACE)
        return grace * min(turn(history, self.federation.me.number, among), 4)
