"""Reads files of any known format, and labels their flows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from io import BufferedReader

from tocsin_detector.flows.batch import Flows, Tally, concatenate
from tocsin_detector.flows.errors import NoFlowsError, UnknownFormatError
from tocsin_detector.flows.files import File, Sources, Stream, find_files, iter_lines, opened
from tocsin_detector.flows.labels.labeller import Labeller
from tocsin_detector.flows.parsing import parquet
from tocsin_detector.flows.parsing.diagnosis import explain_unreadable
from tocsin_detector.flows.parsing.parser import FlowParser
from tocsin_detector.flows.sensors import capture
from tocsin_detector.flows.settings import InputSettings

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

    `notify` gets a sentence for each file of a directory or glob that is passed over, and for each
    piece of feedback that cannot be used.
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
    passed_over = []
    found = False
    for file in filter(wanted, files):
        started, labelled = False, 0
        try:
            for flows in _iter_file(file, settings):
                started = started or flows.flows > 0
                labelled += flows.table["label"].count()
                found = True
                yield labeller.label(replace(flows, source=file.name))
            # A JSON log has no header to show that the column's name is wrong.
            if notify and started and not labelled and isinstance(settings.labels.column, str):
                notify(f"{file.name} has no label in the column '{settings.labels.column}'.")
        except (UnknownFormatError, FileNotFoundError) as error:
            # A log may be rotated away between listing its directory and opening it.
            if file.named or started:
                raise
            passed_over.append(str(error))
            if notify:
                notify(f"Passed over: {error}")
    if not found:
        raise NoFlowsError(f"No flows were found: {passed_over[0] if passed_over else 'there are no files.'}")


def _iter_file(file: File, settings: InputSettings) -> Iterator[Flows]:
    tally, rows = Tally(), 0
    with opened(file) as stream:
        if kind := capture.MAGIC.get(stream.magic):
            batches = capture.iter_capture(BufferedReader(stream), file.name, kind, settings)
        elif stream.magic == parquet.MAGIC:
            batches = parquet.iter_parquet(stream, file, settings)
        else:
            batches = _iter_text(stream, file.name, settings)
        for flows in batches:
            tally.add(flows.tally)
            rows += flows.table.height
            yield flows
    if not rows and tally.problems.total() > tally.others.total():
        raise UnknownFormatError(f"{file.name} has no readable flow: {tally.describe_problems()[0]}.")


def _iter_text(stream: Stream, name: str, settings: InputSettings) -> Iterator[Flows]:
    parser = FlowParser(name, settings=settings)
    for index, lines in enumerate(iter_lines(stream, name)):
        if index == 0 and (explanation := explain_unreadable(lines.data)):
            raise UnknownFormatError(f"{name} {explanation}.")
        flows = parser.finish(lines.data) if lines.last else parser.feed(lines.data, more=lines.more)
        if flows:
            yield flows
        elif lines.last:
            raise UnknownFormatError(f"{name} is empty.")
