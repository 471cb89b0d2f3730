"""The models as one member rebuilds them from the sums on the ledger. A checkpoint is its last resort."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from tocsin_ledger.blobs.blob import BlobSource, sha256
from tocsin_ledger.errors import BadBlob, LedgerError, Unreachable
from tocsin_ledger.ethereum.abi import Event
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.record.history import History
from tocsin_ledger.record.rebuilding import candidates_of
from tocsin_ledger.record.types import ModelRecord, Round
from tocsin_ledger.rounds.checkpoints import (
    Weights,
    decode_checkpoint,
    encode_checkpoint,
    fetch_checkpoint,
    hash_of,
)
from tocsin_ledger.rounds.v1.sums import ThresholdSums
from tocsin_system.files import write_durably

ROUNDS_KEPT = 18
"""By a running member's history. One that has missed more reads the earlier ones from the chain again."""
MODELS_HELD = 3


class FalseModel(LedgerError):
    """Holds what it takes to refute the model."""

    def __init__(self, round_: Round, parent: Weights) -> None:
        super().__init__(f"Round {round_.number}'s scorers agreed on a model that its sums do not give.")
        self.round, self.parent = round_, parent


def _label(model: ModelRecord) -> bytes:
    """More than its hash: a false model may have the weights of an earlier one that is true."""
    return model.hash + sha256(model.round.to_bytes(4) + model.recipe)


class ModelStore:
    def __init__(
        self,
        history: Callable[[], History],
        source: BlobSource,
        folder: Path,
        events: Callable[[], Iterable[Event]] | None = None,
    ) -> None:
        """`history` gives the current one, and `events` the whole ledger, for rounds that it no longer holds.
        `folder` keeps the newest weights over a restart."""
        self._history, self._source, self._events = history, source, events
        self._path, self._label_path = folder / "weights.bin", folder / "weights.label"
        self._held: dict[bytes, Weights] = {}
        self._false: tuple[ModelRecord, FalseModel] | None = None
        self._voted: tuple[Round, list[Weights]] | None = None
        with suppress(FileNotFoundError, BadBlob):
            weights = decode_checkpoint(self._path.read_bytes(), history().charter.weight_count)
            if (label := self._label_path.read_bytes()).startswith(hash_of(weights)):
                self._held[label] = weights

    @classmethod
    def of(cls, federation: Federation, folder: Path) -> Self:
        return cls(lambda: federation.history, federation.ipfs, folder, federation.follower.events)

    def candidates(self, round_: Round) -> list[Weights]:
        return self._candidates(round_, self.weights(round_.parent))

    def weights(self, model: ModelRecord) -> Weights:
        """Raises FalseModel if it, or a model that it descends from, does not follow from its round's sums."""
        if (label := _label(model)) not in self._held:
            if self._false and self._false[0] is model:
                raise self._false[1].with_traceback(None)
            try:
                weights = self._obtain(model)
            except FalseModel as error:
                self._false = model, error
                raise
            self._held = dict([*self._held.items(), (label, weights)][-MODELS_HELD:])
            write_durably(self._path, encode_checkpoint(weights))
            write_durably(self._label_path, label)
        return self._held[label]

    def _obtain(self, model: ModelRecord) -> Weights:
        history = self._history()
        if history.addresses.version == 1:
            # Its sums are in blobs, which are slow to check and may have been pruned.
            with suppress(Unreachable):
                return self._checkpoint(model)
        base, since = model, list[Round]()
        while _label(base) not in self._held and (round_ := history.rounds.get(base.round)):
            base = round_.parent
            since.insert(0, round_)
        if _label(base) in self._held:
            return self._rebuild(self._held[_label(base)], since)
        start, rounds = (
            (history.first_model, self._line_to(model)) if base.round and self._events else (base, since)
        )
        try:
            weights = self._checkpoint(start)
        except Unreachable:
            if start is model:
                raise
            return self._checkpoint(model)
        weights = self._rebuild(weights, rounds)
        if hash_of(weights) != model.hash:
            raise Unreachable(
                f"The chain no longer shows the rounds that led to round {model.round}'s model."
            )
        return weights

    def _checkpoint(self, model: ModelRecord) -> Weights:
        count = self._history().charter.weight_count
        return (
            decode_checkpoint(model.shown, count)
            if model.shown
            else fetch_checkpoint(self._source, model, count)
        )

    def _line_to(self, model: ModelRecord) -> Iterator[Round]:
        """The rounds that led to `model`. The ledger is read twice, so as to hold one round's sums at a time."""
        parents = {round_.number: round_.parent.round for round_ in self._committing()}
        line, number = set(), model.round
        while number in parents:
            line.add(number)
            number = parents[number]
        yield from (round_ for round_ in self._committing() if round_.number in line)

    def _committing(self) -> Iterator[Round]:
        assert self._events is not None
        history = History(self._history().addresses, keep=1)
        for event in self._events():
            history.apply(event)
            if event.name == "RoundEnded" and history.latest and history.latest.model:
                yield history.latest

    def _rebuild(self, weights: Weights, rounds: Iterable[Round]) -> Weights:
        for round_ in rounds:
            assert round_.model is not None
            parent, weights = weights, self._candidates(round_, weights)[round_.step - 1]
            if hash_of(weights) != round_.model.hash:
                raise FalseModel(round_, parent)
        return weights

    def _candidates(self, round_: Round, parent: Weights) -> list[Weights]:
        history = self._history()
        if round_.version == 1:
            return ThresholdSums(history, round_, self._source, lambda _: None).rebuild(parent)
        if self._voted is None or self._voted[0] is not round_:
            self._voted = round_, candidates_of(history.charter, round_, parent)
        return self._voted[1]
