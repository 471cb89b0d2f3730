"""What a file's first bytes say of it, and the flows that it has not given yet."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from tocsin_detector.flows import FlowParser, Flows, InputSettings
from tocsin_detector.flows.batch import concatenate
from tocsin_detector.flows.errors import DamagedFileError, UnknownFormatError
from tocsin_detector.flows.files import Lines
from tocsin_detector.flows.labels.labeller import Labeller
from tocsin_detector.flows.parsing import parquet
from tocsin_detector.flows.parsing.diagnosis import explain_unreadable
from tocsin_detector.flows.parsing.printed import INDENTED_NFDUMP
from tocsin_detector.flows.reading import MAX_BARREN_LINES, Notify, iter_files
from tocsin_detector.flows.sensors import capture
from tocsin_node.learning.archive.catalogue import FOR_EVER, KnownLog, Listed, names_of
from tocsin_node.learning.archive.place import HEAD_BYTES, Unfinished, read_on


def log_in(listed: Listed, head: bytes, settings: InputSettings) -> KnownLog | None:
    """A new log, or None if the file holds no record yet. Raises if it is text that holds no flows."""
    name, begins = listed.file.name, min(listed.status.st_mtime, time.time())
    if not head:
        return None
    if not _is_by_line(head):
        return KnownLog(name=names_of(head)[-1], begins=begins, text=False, only_alerts=False)
    if explanation := explain_unreadable(head):
        raise UnknownFormatError(f"{name} {explanation}.")
    lines = head[: head.rfind(b"\n") + 1]
    only_alerts = listed.has_alerts and all(b'"alert"' in line for line in lines.splitlines())
    if listed.has_flows:
        parser, is_whole = FlowParser(name, settings=settings), len(head) < HEAD_BYTES
        flows = parser.feed(lines)
        if is_whole and not (flows and (flows.flows or flows.tally.others)):
            rest = parser.finish(head[len(lines) :])
            if problems := [
                each for part in (flows, rest) if part for each in part.tally.describe_problems()
            ]:
                raise UnknownFormatError(f"{name} has no readable flow: {problems[0]}.")
            if not (rest and rest.flows):
                return None
        if flows and (span := span_of(flows)) and span[1] < FOR_EVER:
            begins = float(flows.table["time"].drop_nulls().sort()[flows.table["time"].count() // 2])
    only_alerts |= not listed.has_flows
    return KnownLog(name=names_of(head)[-1], begins=begins, text=True, only_alerts=only_alerts)


def _is_by_line(head: bytes) -> bool:
    return head[:4] not in (*capture.MAGIC, parquet.MAGIC) and not INDENTED_NFDUMP.match(head)


def unread_flows(
    listed: Listed, log: KnownLog, settings: InputSettings, on_lines: Callable[[bytes], None], notify: Notify
) -> Iterator[Flows | None]:
    """Batches with no labels but their column's, and None wherever the caller may pause. `log` covers each."""
    name = listed.file.name
    if not log.text:
        as_they_are = Labeller(InputSettings(), notify=notify)
        yield from iter_files(
            [replace(listed.file, named=True, alone=True)], settings, None, labeller=as_they_are
        )
        return
    parser = FlowParser(name, log.parser, settings)

    def covered(flows: Flows | None) -> Flows | None:
        log.parser = parser.state()
        return flows

    try:
        for block in read_on(listed.file, listed.status.st_size, log.place):
            if block and listed.has_alerts:
                on_lines(block)
            yield covered(_parsed(parser, block, name)) if block and listed.has_flows else None
    except (Unfinished, DamagedFileError):
        yield covered(parser.finish())
        raise
    yield covered(parser.finish())


def _parsed(parser: FlowParser, block: bytes, name: str) -> Flows | None:
    if not block.endswith(b"\n"):
        return parser.finish(block)
    batches = []
    for lines in Lines(block, more=True).pieces():
        records = parser.records
        batches.append(parser.feed(lines.data, more=True))
        if lines.count > MAX_BARREN_LINES / 2 and parser.records - records < lines.count / 100:
            raise UnknownFormatError(
                f"{name} has {lines.count:,} lines in a row that are blank or cannot be read."
            )
    return concatenate(found) if (found := list(filter(None, batches))) else None


def span_of(flows: Flows) -> tuple[float, float] | None:
    """All of time, if a flow has none."""
    if not len(flows.table):
        return None
    if "time" not in flows.table or flows.table["time"].has_nulls():
        return -FOR_EVER, FOR_EVER
    times = flows.table["time"].to_numpy().clip(-FOR_EVER, FOR_EVER)
    return float(times.min()), float(times.max())
