"""Parquet tables. Their values go through the same checks as a CSV file's."""

import shutil
from collections.abc import Iterator
from tempfile import NamedTemporaryFile

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.errors import DamagedFileError, UnknownFormatError
from tocsin_detector.flows.files import File, Stream
from tocsin_detector.flows.parsing.catalogue import table_formats
from tocsin_detector.flows.parsing.cells import Cells, SplitLines
from tocsin_detector.flows.parsing.conversion import convert
from tocsin_detector.flows.parsing.diagnosis import explain_columns
from tocsin_detector.flows.sensors.joining import Joiner
from tocsin_detector.flows.settings import InputSettings

MAGIC = b"PAR1"
_BATCH_CELLS = 2_000_000


def iter_parquet(stream: Stream, file: File, settings: InputSettings) -> Iterator[Flows]:
    try:
        if file.rereadable and _starts_with_magic(file):
            yield from _batches(str(file.path.resolve()), file.name, settings)
        else:
            # Parquet is read from its end.
            with NamedTemporaryFile() as copy:
                shutil.copyfileobj(stream, copy)
                copy.flush()
                yield from _batches(copy.name, file.name, settings)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DamagedFileError(f"{file.name} is a Parquet file that is cut short or damaged.") from None


def _starts_with_magic(file: File) -> bool:
    with file.path.open("rb") as raw:
        return raw.read(len(MAGIC)) == MAGIC


def _batches(path: str, name: str, settings: InputSettings) -> Iterator[Flows]:
    scan = pl.scan_parquet(path, glob=False)
    types = {column: dtype for column, dtype in scan.collect_schema().items() if not dtype.is_nested()}
    names = [column for column, dtype in types.items() if dtype != pl.Binary]
    formats = table_formats(settings)
    source = next((known for known in formats if known.matches(names)), None)
    if source is None:
        raise UnknownFormatError(f"{name} {explain_columns(names, formats)}.")
    height = scan.select(pl.len()).collect().item()
    step = _BATCH_CELLS // len(names) + 1
    joiner = Joiner()
    for start in range(0, max(height, 1), step):
        frame = scan.slice(start, step).select(pl.selectors.by_name(names)).collect()
        numbers = pl.int_range(start + 1, start + 1 + frame.height, eager=True)
        cells = Cells(
            name, SplitLines(names, [_as_text(column) for column in frame], numbers), settings.timezone
        )
        flows = convert(cells, source, settings)
        more = start + step < height
        yield joiner.join(flows, source.joining, more=more, last=not more)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    return column.cast(pl.String)
