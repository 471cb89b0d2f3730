"""A site's part towards its devices: it offers the model, takes their updates and blends them into its own."""

import hashlib
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable

from tocsin_detector.model.weights import Floats
from tocsin_detector.training.samples import Samples
from tocsin_ledger.errors import LedgerError
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.terms import Terms
from tocsin_node.devices.enrolment import Enrolment
from tocsin_node.devices.screening import Ruling, Screen
from tocsin_node.devices.wire import OFFER_ID_BYTES, Answer, Channel, Offer, Recipe, Request, Status

log = logging.getLogger(__name__)

LONGEST_REST = 3600


class Gateway:
    """`answer` is called by the server's threads, and the rest by the node's loop.

    Updates are held in memory only, so a restart loses those of the round under way.
    """

    def __init__(
        self, enrolment: Enrolment, charter: Charter, validation: Callable[[], Samples], wait_seconds: float
    ) -> None:
        self.weight_count = charter.weight_count
        self._enrolment, self._reach, self._validation = enrolment, charter.reach, validation
        self._recipe = Recipe.model_validate({"model": charter.model, "training": charter.training})
        self._wait_seconds = wait_seconds
        self._lock = threading.Lock()
        self._offer: Offer | None = None
        self._open = False
        self._changes: dict[str, tuple[bytes, Floats]] = {}
        """By device, with the key that it was sent under."""
        self._next_round = time.monotonic()

    def answer(self, name: str, message: bytes) -> tuple[Status, bytes]:
        """Raises unless the message is whole and from this enrolled device."""
        key = self._enrolment.key(name)
        channel = Channel(name, key)
        request = Request.from_bytes(channel.decrypt(message), self.weight_count)
        with self._lock:
            answer = self._answer(name, key, request)
        return answer.status, channel.encrypt(answer.to_bytes(), message)

    def gather(self, number: int, weights: Floats, age: float, terms: Terms) -> bool:
        """Offers the round's model, and says whether the wait for devices is over. `age` is the round's."""
        offer_id = hashlib.sha256(number.to_bytes(4) + weights.tobytes()).digest()[:OFFER_ID_BYTES]
        with self._lock:
            if self._offer is None or self._offer.id != offer_id:
                self._offer, self._open = Offer(offer_id, number, self._recipe, weights), True
                self._changes, self._next_round = {}, time.monotonic() + terms.interval - age
                self._wait_seconds = min(self._wait_seconds, terms.phase_seconds / 2)
            everyone = self._changes.keys() >= set(self._enrolment.names())
        return everyone or age >= self._wait_seconds

    def blend(self, own: Floats) -> Floats:
        """The trust-weighted mean of the site's own update and those of its devices that pass."""
        with self._lock:
            offer, self._open = self._offer, False
        assert offer is not None
        screen = Screen(
            self._recipe.model, offer.weights, own, self._validation(), self._reach, secrets.randbits(64)
        )
        changes, rulings = {}, {}
        for name, (key, change) in self._changes.items():
            try:
                if self._enrolment.key(name) == key:
                    changes[name], rulings[name] = change, self._rule(screen, offer.round, name, change)
            except LedgerError as error:
                log.warning("Left out the update of %s. %s", name, error, extra={"round": offer.round})
        taken, enrolled = sum(r.fault is None for r in rulings.values()), len(self._enrolment.names())
        log.info("Took updates from %d of %d devices.", taken, enrolled, extra={"round": offer.round})
        return screen.mean(changes, rulings)

    def _answer(self, name: str, key: bytes, request: Request) -> Answer:
        record = self._enrolment.record(name)
        if request.counter <= record.counter:
            return Answer(Status.REPLAYED, record.counter)
        self._enrolment.keep(name, record.model_copy(update={"counter": request.counter}))
        due = self._offer if self._open and name not in self._changes else None
        rest = self._rest()
        if request.change is None:
            return Answer(Status.OFFER if due else Status.NOTHING_DUE, request.counter, rest, due)
        if due is None or request.offer_id != due.id:
            return Answer(Status.TOO_LATE, request.counter, rest)
        self._changes[name] = key, request.change
        return Answer(Status.TAKEN, request.counter, rest)

    def _rest(self) -> int:
        """Seconds until just after the next round starts. While that is overdue, devices ask ever less often."""
        ahead = self._next_round - time.monotonic()
        seconds = ahead + 1 if ahead > 0 else min(-ahead, self._wait_seconds) / 4
        return min(max(math.ceil(seconds), 1), LONGEST_REST)

    def _rule(self, screen: Screen, number: int, name: str, change: Floats) -> Ruling:
        with self._lock:
            record = self._enrolment.record(name)
            ruling = screen.rule(change, record.trust)
            # A round that is blended again, after a crash, moves trust only once.
            if record.round == number:
                ruling = Ruling(ruling.fault, record.trust)
            judged = {"trust": ruling.trust, "round": number, "dropped": ruling.fault}
            self._enrolment.keep(name, record.model_copy(update=judged))
        if ruling.fault:
            log.warning(
                "Dropped the update of %s: %s.", name, ruling.fault, extra={"round": number, "device": name}
            )
        return ruling
