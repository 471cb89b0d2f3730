"""The newest flows of each class that were read, each with the number of its log."""

import secrets

import polars as pl

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import check_schema, schema_of
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import Flows
from tocsin_detector.flows.recent import ORIGIN, NewestFlows
from tocsin_detector.flows.schema import BENIGN
from tocsin_detector.model.file import load_model
from tocsin_detector.spec import ModelSpec
from tocsin_detector.starter import STARTER
from tocsin_detector.training.newest import NewestSamples, encode, samples_in
from tocsin_detector.training.samples import Samples, labelled_samples
from tocsin_detector.training.shares import PRESUMED
from tocsin_detector.training.site_samples import drilled_samples

_FLOWS_OF_AN_INCIDENT = 1000


class RollingWindow:
    """A model with memory needs hours of a flow's past, so its flows are encoded as they are read. For any
    other model a few earlier flows will do, and those are kept."""

    def __init__(self, spec: ModelSpec, home: HomeNetwork | None, per_class: int, days: float | None) -> None:
        self._spec, self._home = spec, home
        self.newest = NewestSamples(per_class, days) if spec.memory else NewestFlows(per_class, days)
        self.present = Windower(spec, home)
        """Remembers the flows up to now."""

    def past(self) -> Windower:
        """For a stretch of older logs."""
        windower = Windower(self._spec)
        windower.keyer = self.present.keyer
        return windower

    def add(self, flows: Flows, log: int, windower: Windower) -> None:
        check_schema(self._spec, flows)
        origin = pl.lit(log, pl.Int64).alias(ORIGIN)
        if isinstance(self.newest, NewestFlows):
            flows = flows.presumed_benign() if self._spec.label_free else flows
            self.newest.add(flows.table.with_columns(origin))
        elif len(flows.table):
            keyed, windows = encode(windower, flows.table)
            self.newest.add(keyed.with_columns(origin), windows)

    def drop(self, logs: set[int]) -> float:
        """Gives the share of the flows that were theirs."""
        if (table := self.newest.table()).is_empty():
            return 0
        theirs = table[ORIGIN].is_in(logs)
        self.newest.restore(table.filter(~theirs))
        return int(theirs.sum()) / len(table)

    def own_flows(self, training: Samples, validation: Samples) -> Samples:
        """The newest fifth of the flows that count as benign, and the start of each incident.

        Validation leaves out the unlabelled flows that the starter flags, so on it the starter would never err.
        """
        if not isinstance(self.newest, NewestSamples):
            return Samples.concatenate([training[training.targets != 0], validation])
        table, calm = self.newest.table(), pl.col("label").is_in([BENIGN, PRESUMED])
        newest = calm.cum_sum() > calm.sum() * 4 // 5
        early = pl.int_range(pl.len()).over("label", "host") < _FLOWS_OF_AN_INCIDENT
        return samples_in(table.filter(pl.when(calm).then(newest).otherwise(early)))[0]

    def samples(self) -> tuple[Samples, Samples]:
        """For training and for validation."""
        if isinstance(self.newest, NewestSamples):
            return drilled_samples(self._spec, self.newest, load_model(STARTER), secrets.randbits(64))
        if not (table := self.newest.table()).width:
            raise DetectorError("The logs hold no flows to train on; `tocsin flows` says what they do hold.")
        flows = Flows("", schema_of(self._spec), table.drop(ORIGIN))
        return labelled_samples(self._spec, flows, self._home).held_back()
