"""Parses a text log a few whole lines at a time, keeping what its headers said."""

import codecs
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ValidationError

from tocsin_detector.flows.batch import Flows, Tally, concatenate, require_one_schema
from tocsin_detector.flows.errors import FlowError, UnknownFormatError
from tocsin_detector.flows.families import BENIGN_WORDS, UNLABELLED_WORDS
from tocsin_detector.flows.parsing.catalogue import table_formats
from tocsin_detector.flows.parsing.cells import Cells, decode
from tocsin_detector.flows.parsing.conversion import convert
from tocsin_detector.flows.parsing.diagnosis import explain_unknown
from tocsin_detector.flows.parsing.layout import Delimited, Layout, recognise, zeek_fields
from tocsin_detector.flows.sensors import zeek
from tocsin_detector.flows.sensors.pairing import Pairer
from tocsin_detector.flows.settings import InputSettings

MAX_LINES_BEFORE_HEADER = 50
MAX_HEADER_CHARACTERS = 1 << 20
# In one batch. Each costs a pass of its own, so a log of little else would take too long for its size.
MAX_LAYOUT_CHANGES = 200
_MAX_REMEMBERED_LABELS = 1000


class _State(BaseModel):
    version: Literal[1] = 1
    header: str | None = None
    """The line from which the layout was recognised."""
    lines: int = 0
    footer_lines: int = 0


@dataclass
class _Run:
    """Lines that share a layout, without the headers and comments between them."""

    layout: Layout
    parts: list[bytes] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)

    def numbers(self) -> pl.Series:
        return pl.Series(np.concatenate([np.arange(*span) for span in self.spans or [(0, 0)]]))


class _Lines:
    """Where a block's lines start, and which of them may be something other than a row."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._octets = np.frombuffer(data, np.uint8)
        self._starts = np.concatenate([[0], np.flatnonzero(self._octets == ord("\n")) + 1])
        self._marked: dict[tuple[bytes | None, ...], list[int]] = {}
        self.count = len(self._starts) - 1

    def between(self, first: int, stop: int) -> bytes:
        return self._data[self._starts[first] : self._starts[stop]]

    def next_marked(self, line: int, layout: Layout) -> int:
        marks = (layout.header_word, *layout.prefixes)
        if marks not in self._marked:
            self._marked[marks] = [*sorted(self._find(layout)), self.count]
        return self._marked[marks][bisect_left(self._marked[marks], line)]

    def _find(self, layout: Layout) -> Iterator[int]:
        for prefix in layout.prefixes:
            lines = np.arange(self.count)
            for offset, octet in enumerate(prefix):
                lines = lines[self._octets[self._starts[lines] + offset] == octet]
            yield from lines.tolist()
        position = 0
        while layout.header_word and (position := self._data.find(layout.header_word, position)) >= 0:
            line = int(self._starts.searchsorted(position, side="right")) - 1
            position = int(self._starts[line + 1])
            yield line


class FlowParser:
    """Reads one file. `name` is for messages; `state` is what `state()` gave, to go on from there."""

    def __init__(self, name: str, state: str | None = None, settings: InputSettings | None = None) -> None:
        self._name = name
        self._settings = settings or InputSettings()
        self._formats = table_formats(self._settings)
        column = self._settings.labels.column
        self._extra_fields = [column] if isinstance(column, str) else []
        self._pairer = Pairer()
        self._changes = 0
        try:
            self._state = _State.model_validate_json(state or "{}")
        except ValidationError:
            raise FlowError(f"The saved position in {name} is damaged or from another version.") from None
        header = self._state.header
        self._layout = self._recognise(header) if header else None
        self._tally = Tally()
        self._unrecognised: list[str] = []
        self._labels = {*BENIGN_WORDS, *UNLABELLED_WORDS}

    def state(self) -> str:
        """JSON that covers everything fed so far."""
        return self._state.model_dump_json()

    def feed(self, data: bytes, *, more: bool = False) -> Flows | None:
        """The flows in some whole lines; None until the format is known.

        With `more`, the caller promises another call soon, and nfdump records may be held back until
        then to meet their other direction. `state()` does not cover those.
        """
        if data and not data.endswith(b"\n"):
            raise ValueError("feed takes whole lines; give an unfinished last line to finish")
        runs = self._runs(data)
        if self._layout is None:
            return None
        flows = concatenate([self._convert(run, more=more) for run in runs or [_Run(self._layout)]])
        flows.tally.add(self._tally)
        self._tally = Tally()
        if len(self._labels) < _MAX_REMEMBERED_LABELS:
            self._labels.update(label.lower() for label in flows.table["label"].drop_nulls().unique())
        return flows

    def finish(self, last_line: bytes = b"") -> Flows | None:
        """Ends the file, given whatever follows its last newline. None if the file held nothing."""
        known = set(self._labels)
        flows = self.feed(last_line + b"\n" if last_line else b"")
        if flows is None:
            if self._unrecognised:
                raise self._unknown()
            return None
        # A line cut inside its last field has the right number of fields, and 'BENI' would be an attack.
        label = (flows.table["label"][-1] or "").lower() if last_line and flows.table.height else ""
        cut = label not in known and decode(last_line).lower().endswith(label)
        if cut and any(word.startswith(label) for word in known):
            flows.tally.skip("the line is cut short inside its label", self._state.lines)
            return replace(flows, table=flows.table.head(-1), packets=None)
        return flows

    def _runs(self, data: bytes) -> list[_Run]:
        # Each of several joined files may bring its own BOM.
        if not data.isascii():
            data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
        lines = _Lines(data)
        runs: list[_Run] = []
        line = self._changes = 0
        while line < lines.count:
            first = line
            if self._layout and not self._state.footer_lines:
                line = lines.next_marked(first, self._layout)
            is_marked = line == first
            line += is_marked
            rows = lines.between(first, line)
            number = self._state.lines + 1
            self._state.lines += line - first
            if (is_marked and not self._is_record(decode(rows).rstrip("\r\n"))) or self._layout is None:
                continue
            if not runs or runs[-1].layout is not self._layout:
                runs.append(_Run(self._layout))
            runs[-1].parts.append(rows)
            runs[-1].spans.append((number, self._state.lines + 1))
        return runs

    def _is_record(self, line: str) -> bool:
        """Takes note of a line that may be a header, a comment or a footer."""
        if self._state.footer_lines:
            self._state.footer_lines -= bool(line.strip())
            return False
        footer = self._layout.format.footer if self._layout else None
        if footer and line.lstrip('"').startswith(footer[0]):
            # Later versions put the whole summary on this one line.
            self._state.footer_lines = 0 if ":" in line else footer[1]
            return False
        if (layout := self._recognise(line)) is not None:
            if self._layout:
                require_one_schema(self._layout.format.schema, layout.format.schema, self._name)
                if self._layout.format.one_way != layout.format.one_way:
                    raise FlowError(
                        f"{self._name} mixes nfdump's records with another sensor's; keep them apart."
                    )
            if layout != self._layout:
                self._changes += 1
                if self._changes > MAX_LAYOUT_CHANGES:
                    raise FlowError(
                        f"{self._name} changes its columns too often, near line {self._state.lines:,}."
                    )
                self._layout, self._state.header = layout, line
            return not (isinstance(layout, Delimited) and layout.has_header)
        if line.lstrip('"').startswith(("#", "sep=")) or not line.strip(",;\t "):
            return False
        if self._layout is None:
            self._tally.skip("the line comes before any header or record that is known", self._state.lines)
            self._unrecognised.append(line[:MAX_HEADER_CHARACTERS])
            if len(self._unrecognised) > MAX_LINES_BEFORE_HEADER:
                raise self._unknown()
        return True

    def _recognise(self, line: str) -> Layout | None:
        if len(line) > MAX_HEADER_CHARACTERS:
            return None
        layout = zeek_fields(line) or recognise(line, self._formats, self._extra_fields)
        if not isinstance(layout, Delimited):
            return layout
        if layout.format is zeek.TSV and not layout.format.matches(layout.names):
            error = UnknownFormatError if self._layout is None else FlowError
            needed = ", ".join(layout.format.signature)
            raise error(f"{self._name} holds a Zeek log that is not a conn log, which has {needed}.")
        return replace(layout, extra_columns=self._extra_fields)

    def _convert(self, run: _Run, *, more: bool) -> Flows:
        layout = run.layout
        split = layout.split(b"".join(run.parts), run.numbers(), self._tally)
        cells = Cells(self._name, split, self._settings.timezone)
        flows = convert(cells, layout.format, self._settings)
        return self._pairer.pair(flows, more=more) if layout.format.one_way else flows

    def _unknown(self) -> UnknownFormatError:
        return UnknownFormatError(f"{self._name} {explain_unknown(self._unrecognised, self._formats)}.")
