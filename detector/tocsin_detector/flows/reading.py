"""Reads files of any known format, and labels their flows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from tocsin_detector.flows.batch import Flows, Tally, concatenate
from tocsin_detector.flows.errors import DamagedFileError, NoFlowsError, OtherLogError, UnknownFormatError
from tocsin_detector.flows.files import File, Lines, Sources, Stream, find_files, iter_lines, opened
from tocsin_detector.flows.labels.labeller import Labeller
from tocsin_detector.flows.omissions import Omissions
from tocsin_detector.flows.parsing import parquet
from tocsin_detector.flows.parsing.diagnosis import explain_unreadable
from tocsin_detector.flows.parsing.parser import FlowParser
from tocsin_detector.flows.parsing.printed import INDENTED_NFDUMP, one_record_a_line
from tocsin_detector.flows.sensors import capture, zeek_logs
from tocsin_detector.flows.settings import InputSettings

MAX_BARREN_LINES = 100_000
"""A file is given up after this many lines in a row of which under one in a hundred is a record."""
_LISTED_LOGS = 8

Notify = Callable[[str], None]


def read_flows(
    sources: Sources, settings: InputSettings | None = None, notify: Notify | None = None
) -> Flows:
    """All the flows at once. They must be of one schema."""
    return concatenate(list(iter_flows(sources, settings, notify)))


def iter_flows(
    sources: Sources, settings: InputSettings | None = None, notify: Notify | None = None
) -> Iterator[Flows]:
    """Labelled batches of bounded size: at least one, possibly empty, for each file that holds flows.

    `notify` gets a sentence for each file that is damaged or passed over, for what a log lacks, and for
    each label or piece of feedback that cannot be used.
    """
    return iter_files(find_files(sources), settings or InputSettings(), notify)


def iter_interface(
    interface: str, settings: InputSettings | None = None, *, seconds: float | None = None
) -> Iterator[Flows]:
    """A batch about twice a second, empty if no flow has ended. After `seconds`, the open flows come too."""
    settings = settings or InputSettings()
    labeller = Labeller(settings)
    for flows in capture.meter_interface(interface, settings, seconds):
        yield labeller.label(replace(flows, source=interface))


def iter_files(
    files: Sequence[File],
    settings: InputSettings,
    notify: Notify | None,
    wanted: Callable[[File], bool] = lambda _: True,
    labeller: Labeller | None = None,
) -> Iterator[Flows]:
    labeller = labeller or Labeller(settings, files, notify)
    omissions, said, other_logs = Omissions(), set[str](), set[str]()
    first_reason, found = None, False

    def say(*sentences: str) -> None:
        for sentence in sentences:
            if notify and sentence not in said:
                said.add(sentence)
                notify(sentence)

    for file in filter(wanted, files):
        started, labelled = False, 0
        try:
            for flows in _iter_file(file, settings):
                started = started or flows.flows > 0
                labelled += flows.table["label"].count()
                found = True
                flows = replace(flows, source=file.name)
                say(*(omissions.see(flows) if notify else ()))
                yield labeller.label(flows, say if notify else None)
            # A JSON log has no header to show that the column's name is wrong.
            if started and not labelled and isinstance(settings.labels.column, str):
                say(f"{file.name} has no label in the column '{settings.labels.column}'.")
            say(*omissions.end(file.name))
        except OtherLogError as error:
            first_reason = first_reason or str(error)
            other_logs.add(f"{error.kind}.log")
        # A log may be rotated away between listing its directory and opening it.
        except (UnknownFormatError, OSError) as error:
            if file.alone if isinstance(error, DamagedFileError) else file.named:
                raise
            reason = f"{file.name}: {error.strerror}." if isinstance(error, OSError) else str(error)
            first_reason = first_reason or reason
            say(f"{'Read only in part' if started else 'Passed over'}: {reason}")
    if not found:
        raise NoFlowsError(f"No flows were found: {first_reason or 'there are no files.'}")
    if other_logs:
        more = f" and {len(other_logs) - _LISTED_LOGS} more" if len(other_logs) > _LISTED_LOGS else ""
        say(f"Passed over Zeek's other logs: {', '.join(sorted(other_logs)[:_LISTED_LOGS])}{more}.")


def _iter_file(file: File, settings: InputSettings) -> Iterator[Flows]:
    tally, rows, empty = Tally(), 0, None
    with opened(file) as stream:
        try:
            for flows in _batches(stream, file, settings):
                tally.add(flows.tally)
                rows += flows.table.height
                if rows or not file.rereadable:
                    # What came before the first flow is told once the file is known to be a flow log.
                    yield concatenate([empty, flows]) if empty else flows
                    empty = None
                else:
                    empty = concatenate([empty, flows]) if empty else flows
            if not rows and tally.problems.total() > tally.others.total():
                raise UnknownFormatError(f"{file.name} has no readable flow: {tally.describe_problems()[0]}.")
            if not rows and zeek_logs.OTHER_RECORDS in tally.others:
                raise zeek_logs.other_log(file.name, zeek_logs.kind_named(file.name) or file.path.name)
        except UnknownFormatError as error:
            kind = zeek_logs.kind_named(file.name)
            if kind and not rows and not isinstance(error, OtherLogError):
                raise zeek_logs.other_log(file.name, kind) from None
            raise
    if empty:
        yield empty


def _batches(stream: Stream, file: File, settings: InputSettings) -> Iterator[Flows]:
    if kind := capture.MAGIC.get(stream.magic):
        return capture.iter_capture(stream, file.name, kind, settings)
    if stream.magic == parquet.MAGIC:
        return parquet.iter_parquet(stream, file, settings)
    return _iter_text(stream, file.name, settings)


def _iter_text(stream: Stream, name: str, settings: InputSettings) -> Iterator[Flows]:
    parser, barren = FlowParser(name, settings=settings), 0
    for lines in _text_of(stream, name):
        records = parser.records
        flows = (
            parser.finish(lines.data)
            if lines.last
            else parser.feed(lines.data, more=lines.more, will_finish=True)
        )
        if flows:
            yield flows
        elif lines.last:
            raise UnknownFormatError(f"{name} is empty.")
        barren = barren + lines.count if parser.records - records < lines.count / 100 else 0
        if barren > MAX_BARREN_LINES:
            if flows := parser.finish():
                yield flows
            raise UnknownFormatError(
                f"{name} has over {MAX_BARREN_LINES:,} lines in a row that are blank or cannot be read."
            )


def _text_of(stream: Stream, name: str) -> Iterator[Lines]:
    blocks = iter_lines(stream, name)
    first = next(blocks)
    if explanation := explain_unreadable(first.data):
        raise UnknownFormatError(f"{name} {explanation}.")
    blocks = chain([first], blocks)
    return one_record_a_line(blocks, name) if INDENTED_NFDUMP.match(first.data[:200]) else blocks
