"""`evaluate`, file by file. Each has its own hosts and last quarter, so their counts simply add up."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import Field

from tocsin_detector.evaluation.files import try_all, try_last_quarter
from tocsin_detector.evaluation.metrics import Prediction
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.flows import Flows
from tocsin_detector.flows.batch import Tally
from tocsin_detector.model.file import Model
from tocsin_detector.parallel.files import InputFile, Reading, reported
from tocsin_detector.parallel.needs import Needs
from tocsin_detector.parallel.pool import Pool
from tocsin_detector.parallel.tasks import Task
from tocsin_detector.parallel.values import SentModel


class Tried(Reading):
    outcomes: list[tuple[Prediction, int]] = Field(default_factory=list)
    unlabelled: int = 0
    tally: Tally = Field(default_factory=Tally)


class TryModel(Task[Tried]):
    log: InputFile
    model: SentModel
    home: list[str] | None
    last_quarter: bool

    def run(self) -> Tried:
        tried, home = Tried(), HomeNetwork.parse(self.home) if self.home else None
        way = try_last_quarter if self.last_quarter else try_all

        def counted(flows: Flows) -> Flows:
            tried.unlabelled += flows.unlabelled
            tried.tally.add(flows.tally)
            return flows

        def use(batches: Iterator[Flows]) -> None:
            tried.outcomes = list(way(self.model.model(), map(counted, batches), home).items())

        return self.log.read(use, tried)

    def needs(self) -> Needs:
        return Needs.of(self.log.paths)


def try_on(
    pool: Pool, logs: Sequence[InputFile], model: Model, home: HomeNetwork | None, *, last_quarter: bool
) -> tuple[Counter[Prediction], int, Tally]:
    """The outcomes, the count of unlabelled flows, and what became of the records."""
    sent, ranges = SentModel.of(model), home.texts if home else None
    tasks = (TryModel(log=log, model=sent, home=ranges, last_quarter=last_quarter) for log in logs)
    outcomes, unlabelled, tally = Counter[Prediction](), 0, Tally()
    for tried in reported(pool.in_order(tasks, Tried)):
        outcomes.update(dict(tried.outcomes))
        unlabelled += tried.unlabelled
        tally.add(tried.tally)
    return outcomes, unlabelled, tally
