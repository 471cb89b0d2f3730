"""The duty that keeps the scorecard."""

import time
from pathlib import Path

from tocsin_detector.model.file import Model, load_model
from tocsin_detector.spec import TrainingSettings
from tocsin_detector.starter import STARTER
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.terms import Phase
from tocsin_node.learning.traffic import Traffic
from tocsin_node.rounds.model_in_use import Adoption
from tocsin_node.scorecard.alone import LoneModel
from tocsin_node.scorecard.card import SCORECARD_FILE, Refusal, RoundCard, Scorecard
from tocsin_node.scorecard.measures import Yardstick, why_worse
from tocsin_system.files import write_durably

MOST_ROUNDS = 200
_REST_AT_LEISURE, _REST_IN_A_HURRY = 4, 50
"""It rests so many times as long as it worked, so where rounds follow at once only some are measured."""


class Scorekeeper:
    def __init__(self, federation: Federation, adoption: Adoption, traffic: Traffic, state: Path) -> None:
        self._federation, self._adoption, self._traffic, self._state = federation, adoption, traffic, state
        self._card = Scorecard.read(state)
        self._alone: LoneModel | None = None
        self._explained = b""
        self._measured: tuple[object, ...] = ()
        self._worked, self._stopped = 0.0, 0.0

    def keep_scorecard(self) -> None:
        history, adoption = self._federation.history, self._adoption
        if not adoption.is_settled():
            return
        if history.model.hash != self._explained:
            self._explain(adoption.stored(), adoption.newest())
            self._explained = history.model.hash
        idle = history.latest is None or history.latest.phase is Phase.IDLE
        at_leisure = idle and (history.finished or history.terms.interval > _REST_AT_LEISURE * self._worked)
        rest = self._worked * (_REST_AT_LEISURE if at_leisure else _REST_IN_A_HURRY)
        basis = (history.model.hash, adoption.file_version(), id(self._traffic.own_flows()))
        if basis != self._measured and (began := time.monotonic()) >= self._stopped + rest:
            # Set first, so that a failure is not paid for again at every step.
            self._measured, work = basis, time.process_time()
            self._measure(adoption.stored(), adoption.newest())
            self._stopped = time.monotonic()
            self._worked = min(self._stopped - began, time.process_time() - work)

    def _explain(self, in_use: Model | None, newest: Model) -> None:
        card = self._card
        card.newest_round, card.refusal = self._federation.history.model.round, None
        if in_use and in_use.hash != newest.hash:
            reason = why_worse(in_use, newest, self._traffic.validation())
            card.refusal = Refusal(round=card.newest_round, kept_hash=in_use.hash, reason=reason)
        self._save()

    def _measure(self, in_use: Model | None, newest: Model) -> None:
        history, traffic, spec = self._federation.history, self._traffic, newest.spec
        number, validation = history.model.round, traffic.validation()
        settings = TrainingSettings.model_validate(history.charter.training)
        self._alone = self._alone or LoneModel(spec, settings, self._state / "alone.safetensors")
        self._alone.catch_up(number, traffic.training(), validation)
        models = {
            "in_use": in_use,
            "newest": newest,
            # A model without memory reads other features than the starter does.
            "starter": load_model(STARTER) if spec.memory else None,
            "alone": Model(spec, self._alone.best),
        }
        yardstick = Yardstick(validation, traffic.own_flows())
        distinct = {model.hash: model for model in models.values() if model}
        showings = {name: yardstick.showing(model) for name, model in distinct.items()}
        row = RoundCard(
            round=number,
            in_use_round=in_use.provenance.round if in_use and in_use.provenance else None,
            in_use_hash=in_use.hash if in_use else None,
            measured=time.time(),
            drills=yardstick.drills,
            incidents=yardstick.incidents,
            benign_flows=yardstick.benign_flows,
            benign_hours=yardstick.seconds / 3600,
            alone_rounds=self._alone.rounds,
            models={name: showings[model.hash] for name, model in models.items() if model},
        )
        self._card.rounds = [*(each for each in self._card.rounds if each.round < number), row][-MOST_ROUNDS:]
        self._save()

    def _save(self) -> None:
        write_durably(self._state / SCORECARD_FILE, self._card.model_dump_json().encode(), 0o600)
