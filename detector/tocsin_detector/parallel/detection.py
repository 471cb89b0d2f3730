"""`detect` over many files, with the alerts that reading them in turn would give.

A flow's score depends on its host's earlier flows and on the home network inferred so far, both of which run on
from file to file. So workers read each file twice:
1. They pick out the flows that later files can depend on. From those, this process learns how each file starts.
2. Given that start, they score the file and send back what is flagged.
Grouping runs on across files too, and stays in this process.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from tocsin_detector.alerts.scoring import Threshold
from tocsin_detector.alerts.stream import AlertStream, Flagged, Policy
from tocsin_detector.alerts.watchlist import ListedAddresses
from tocsin_detector.features import check_schema
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.schema import FLOW
from tocsin_detector.parallel.files import InputFile, Reading, reported
from tocsin_detector.parallel.needs import Needs
from tocsin_detector.parallel.pool import Pool
from tocsin_detector.parallel.tasks import Message, Task
from tocsin_detector.parallel.values import SentModel, table_bytes, table_from, windows_bytes, windows_from
from tocsin_detector.spec import ModelSpec

FEWEST_PROCESSES = 4
"""With fewer, reading twice costs more than the further cores give."""


class Memorable(Reading):
    batches: list[bytes] = Field(default_factory=list)


class Skim(Task[Memorable]):
    log: InputFile
    spec: ModelSpec
    home: list[str]

    def run(self) -> Memorable:
        windower, found = Windower(self.spec, HomeNetwork.parse(self.home)), Memorable()

        def use(batches: Iterator[Flows]) -> None:
            for flows in batches:
                check_schema(self.spec, flows)
                if flows.table.height:
                    found.batches.append(table_bytes(windower.memorable(flows.table)))

        return self.log.read(use, found)

    def needs(self) -> Needs:
        return Needs.of(self.log.paths)


class Start(Message):
    """A windower, as the files before have left it."""

    home: list[str]
    inferring: bool
    history: bytes | None
    unexplained: bytes

    @classmethod
    def of(cls, windower: Windower) -> Self:
        return cls(
            home=windower.home.texts,
            inferring=windower.inferring,
            history=None if windower.history is None else table_bytes(windower.history),
            unexplained=table_bytes(windower.unexplained),
        )

    def windower(self, spec: ModelSpec) -> Windower:
        windower = Windower(spec, HomeNetwork.parse(self.home))
        windower.inferring, windower.unexplained = self.inferring, table_from(self.unexplained)
        windower.history = table_from(self.history) if self.history else None
        return windower


class SentBatch(Message):
    flows: int
    tally: Tally
    flagged: tuple[bytes, bytes] | None = None

    @classmethod
    def of(cls, batch: Flagged) -> Self:
        sent = cls(flows=batch.flows, tally=batch.tally)
        if batch.windows and len(batch.table):
            windows = batch.windows.only(batch.table["window"].to_numpy())
            table = batch.table.with_columns(window=np.arange(len(windows)))
            sent.flagged = table_bytes(table), windows_bytes(windows)
        return sent

    def batch(self) -> Flagged:
        if self.flagged is None:
            return Flagged(self.flows, self.tally)
        return Flagged(self.flows, self.tally, table_from(self.flagged[0]), windows_from(self.flagged[1]))


class Judged(Reading):
    batches: list[SentBatch] = Field(default_factory=list)


class Judge(Task[Judged]):
    log: InputFile
    start: Start
    model: SentModel
    threshold: Threshold
    watchlist: Path | None

    def run(self) -> Judged:
        watch, judged = ListedAddresses(self.watchlist) if self.watchlist else None, Judged()
        stream = AlertStream(Policy(self.model.model(), self.threshold, watch=watch))
        stream.windower = self.start.windower(self.model.spec)
        return self.log.read(
            lambda batches: judged.batches.extend(SentBatch.of(stream.flag(each)) for each in batches), judged
        )

    def needs(self) -> Needs:
        return Needs.of([*self.log.paths, *filter(None, [self.watchlist])])


def judge(
    pool: Pool, logs: Sequence[InputFile], stream: AlertStream, watchlist: Path | None
) -> Iterator[Flagged]:
    """The batches for `stream` to group, in order."""
    policy = stream.policy
    model = SentModel.of(policy.model)
    watchlist = watchlist.absolute() if watchlist and watchlist.exists() else None
    tasks = (
        Judge(log=log, start=start, model=model, threshold=policy.threshold, watchlist=watchlist)
        for log, start in zip(logs, _starts(pool, logs, stream.windower), strict=True)
    )
    for judged in reported(pool.in_order(tasks, Judged)):
        yield from (sent.batch() for sent in judged.batches)


def _starts(pool: Pool, logs: Sequence[InputFile], windower: Windower) -> Iterator[Start]:
    spec, home = windower.spec, windower.home.texts
    if spec.flow_schema != FLOW.name:
        # A table's rows are judged alone.
        yield from [Start.of(windower)] * len(logs)
        return
    yield Start.of(windower)
    # A bad file is reported in its turn, when it is read again.
    for found in pool.in_order((Skim(log=log, spec=spec, home=home) for log in logs[:-1]), Memorable):
        for batch in found.batches:
            windower.feed(table_from(batch))
        yield Start.of(windower)
