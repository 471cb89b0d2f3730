"""`detect` over many files: workers parse them, and this process judges them in turn.

A flow's score depends on hours of earlier flows, so the judging cannot be split by file. Nor can it be by host,
since it counts what other hosts did to the same target. It is split by step, in `stages`.
"""

from collections.abc import Iterator, Sequence

from pydantic import Field

from tocsin_detector.flows import Flows, Schema
from tocsin_detector.flows.batch import Tally
from tocsin_detector.parallel.files import InputFile, Reading, reported
from tocsin_detector.parallel.needs import Needs
from tocsin_detector.parallel.pool import Pool
from tocsin_detector.parallel.tasks import Message, Task
from tocsin_detector.parallel.values import table_bytes, table_from

_CAPTURES = {".pcap", ".pcapng", ".cap"}


class SentBatch(Message):
    format: str
    definition: Schema
    table: bytes
    tally: Tally
    source: str


class Parsed(Reading):
    batches: list[SentBatch] = Field(default_factory=list)


class Parse(Task[Parsed]):
    log: InputFile

    def run(self) -> Parsed:
        parsed = Parsed()

        def use(batches: Iterator[Flows]) -> None:
            for flows in batches:
                parsed.batches.append(
                    SentBatch.model_validate(vars(flows) | {"table": table_bytes(flows.table)})
                )

        return self.log.read(use, parsed)

    def needs(self) -> Needs:
        return Needs.of(self.log.paths)


def repays_processes(logs: Sequence[InputFile], jobs: int) -> bool:
    """A thread parses text as fast as two cores judge it, with nothing to start or to send. Captures are slower."""
    return len(logs) > 1 and (jobs > 2 or any(_CAPTURES & set(log.file.path.suffixes) for log in logs))


def parse(pool: Pool, logs: Sequence[InputFile]) -> Iterator[Flows]:
    """The batches that reading the files in turn would give."""
    for parsed in reported(pool.in_order((Parse(log=log) for log in logs), Parsed)):
        for sent in parsed.batches:
            yield Flows(sent.format, sent.definition, table_from(sent.table), sent.tally, source=sent.source)
