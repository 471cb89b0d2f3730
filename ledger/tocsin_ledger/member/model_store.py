"""The models as one member rebuilds it: from proven sums, and from a checkpoint only to catch up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from tocsin_ledger.blobs.blob import BlobSource
from tocsin_ledger.errors import BadBlob, LedgerError, Unreachable
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.record.history import History
from tocsin_ledger.record.isolation import RECENT_ROUNDS
from tocsin_ledger.record.types import ModelRecord, Round
from tocsin_ledger.rounds.checkpoints import (
    Weights,
    decode_checkpoint,
    encode_checkpoint,
    fetch_checkpoint,
    hash_of,
)
from tocsin_ledger.rounds.sums import Fault, RoundSums
from tocsin_ledger.terms import sites_of
from tocsin_system.files import write_durably

log = logging.getLogger(__name__)

ROUNDS_KEPT = RECENT_ROUNDS + 2
"""By a running member's history: those that a site looks back on, the one under way and one to spare."""
ROUNDS_HELD = 2
MODELS_HELD = 3


class ModelStore:
    def __init__(self, history: Callable[[], History], source: BlobSource, folder: Path) -> None:
        """`history` gives the current one. `folder` keeps the newest weights over a restart."""
        self._history, self._source = history, source
        self._path = path = folder / "weights.bin"
        self._refusal = path.with_suffix(".refused")
        self._sums: dict[int, RoundSums] = {}
        self._held: dict[bytes, Weights] = {}
        with suppress(FileNotFoundError, BadBlob):
            weights = decode_checkpoint(path.read_bytes(), history().charter.weight_count)
            self._held[hash_of(weights)] = weights

    @classmethod
    def of(cls, federation: Federation, folder: Path) -> Self:
        return cls(lambda: federation.history, federation.ipfs, folder)

    def sums(self, round_: Round) -> RoundSums:
        held = self._sums.get(round_.number)
        # After a rollback the same number names another round.
        if held is None or held.round is not round_:
            held = RoundSums(
                self._history(),
                round_,
                self._source,
                self._reporter(round_),
            )
            self._sums = dict([*self._sums.items(), (round_.number, held)][-ROUNDS_HELD:])
        return held

    def candidates(self, round_: Round) -> list[Weights]:
        assert round_.judgement is not None
        sums, opened = self.sums(round_), sites_of(round_.judgement.opened)
        sums.open(opened)
        if sums.lacking(opened):
            raise Unreachable(f"The blobs that open round {round_.number}'s sums are not all within reach.")
        return sums.candidates(self.weights(round_.parent))

    def weights(self, model: ModelRecord) -> Weights:
        if model.hash not in self._held:
            weights = self._obtain(model)
            self._held = dict([*self._held.items(), (model.hash, weights)][-MODELS_HELD:])
            write_durably(self._path, encode_checkpoint(weights))
        return self._held[model.hash]

    def _obtain(self, model: ModelRecord) -> Weights:
        history = self._history()
        if self._refusal.exists():
            sentence = self._refusal.read_text()
            raise LedgerError(f"{sentence} Run `tocsin audit`; deleting {self._refusal} overrules this.")
        round_ = history.rounds.get(model.round)
        if round_ and self._descends_from_held(round_):
            return self._rebuild(round_)
        try:
            return fetch_checkpoint(self._source, model, history.charter.weight_count)
        except Unreachable:
            if round_ is None:
                raise
        return self._rebuild(round_)

    def _descends_from_held(self, round_: Round | None) -> bool:
        while round_ and round_.parent.hash not in self._held:
            round_ = self._history().rounds.get(round_.parent.round)
        return round_ is not None

    def _rebuild(self, round_: Round) -> Weights:
        assert round_.model is not None
        weights = self.candidates(round_)[round_.step - 1]
        if hash_of(weights) != round_.model.hash:
            sentence = f"Round {round_.number}'s scorers agreed on a model that its sums do not give."
            # On disk, or the false model's descendants would be taken as checkpoints once the round is forgotten.
            write_durably(self._refusal, sentence.encode())
            raise LedgerError(sentence)
        return weights

    def _reporter(self, round_: Round) -> Callable[[Fault], None]:
        def report(fault: Fault) -> None:
            name = self._history().name(fault.member)
            details = {"round": round_.number, "member": name, "fault": fault.kind}
            log.warning("Bad %s from %s. %s", fault.kind, name, fault.sentence, extra=details)

        return report
