"""Reading a list of files one to a task, with the notices and errors that reading them in turn would give."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from tocsin_detector.errors import DetectorError
from tocsin_detector.flows import Flows, InputSettings
from tocsin_detector.flows.errors import NoFlowsError
from tocsin_detector.flows.files import STANDARD_INPUT, File, find_files
from tocsin_detector.flows.labels.labeller import Labeller
from tocsin_detector.flows.reading import iter_files
from tocsin_detector.parallel.tasks import Message
from tocsin_system.text import notify

_BYTES_A_PROCESS = 128 << 20
_GZIP_RATIO = 5

_last_labeller: dict[str, tuple[Labeller, list[str]]] = {}


class Reading(Message):
    """How the reading of one file went."""

    notices: list[str] = Field(default_factory=list)
    passed_over: str | None = None
    error: str | None = None
    """What ended it early. The flows before that still count."""


T = TypeVar("T", bound=Reading)


class InputFile(Message):
    file: File
    settings: InputSettings
    command: str
    """Keeps a worker from using the labels that it read for an earlier command."""

    def read(self, use: Callable[[Iterator[Flows]], None], reading: T) -> T:
        """Gives `use` the file's batches, and notes in `reading` how it went."""
        try:
            if self.command not in _last_labeller:
                _last_labeller.clear()
                notices: list[str] = []
                _last_labeller[self.command] = Labeller(self.settings, notify=notices.append), notices
            labeller, notices = _last_labeller[self.command]
            reading.notices += notices
            use(iter_files([self.file], self.settings, reading.notices.append, labeller=labeller))
        except NoFlowsError as error:
            reading.passed_over = str(error)
        except DetectorError as error:
            reading.error = str(error)
        return reading

    @property
    def paths(self) -> list[Path]:
        labels = self.settings.labels
        sources = [*(labels.suricata.alerts if labels.suricata else ())]
        sources += [labels.ranges] if labels.ranges else []
        sources += [labels.feedback.file, *labels.feedback.alerts] if labels.feedback else []
        sources += [labels.casebook] if labels.casebook and labels.casebook.exists() else []
        return [self.file.path, *(file.path for file in find_files(sources))]


def logs_of(sources: Sequence[Path], settings: InputSettings) -> list[InputFile]:
    """With every path made absolute, since a cluster's workers start elsewhere."""
    files = [
        file if file.path == STANDARD_INPUT else replace(file, path=file.path.absolute(), alias=file.name)
        for file in find_files(sources)
    ]
    if not files:
        raise NoFlowsError("No flows were found: there are no files.")
    settings = settings.relative_to(Path.cwd())
    if (suricata := settings.labels.suricata) and not suricata.alerts:
        # A flow's alert may be in another of the logs.
        suricata = suricata.model_copy(update={"alerts": tuple(file.path for file in files)})
        settings = settings.model_copy(
            update={"labels": settings.labels.model_copy(update={"suricata": suricata})}
        )
    command = secrets.token_hex(8)
    return [InputFile(file=file, settings=settings, command=command) for file in files]


def processes_for(logs: Sequence[InputFile], *, asked: bool) -> int:
    """How many the work would repay the start of. `asked`: whether the user named a cluster or a count."""
    files = [log.file for log in logs]
    if pipe := next((file for file in files if not file.rereadable), None):
        if asked:
            raise DetectorError(f"Workers cannot read {pipe.name}; leave out --scheduler and --jobs.")
        return 1
    size = sum(file.path.stat().st_size * (_GZIP_RATIO if file.path.suffix == ".gz" else 1) for file in files)
    return min(len(files), size // _BYTES_A_PROCESS)


def reported(readings: Iterable[T]) -> Iterator[T]:
    """Says each notice once, and raises a file's error once the caller has had what came before it."""
    said: set[str] = set()
    passed_over, found = None, False
    for reading in readings:
        for notice in reading.notices:
            if notice not in said:
                notify(notice)
        said.update(reading.notices)
        passed_over, found = passed_over or reading.passed_over, found or not reading.passed_over
        yield reading
        if reading.error:
            raise DetectorError(reading.error)
    if not found:
        raise NoFlowsError(passed_over)
