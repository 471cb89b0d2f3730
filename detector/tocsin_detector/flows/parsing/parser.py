"""Parses a text log a few whole lines at a time, keeping what its headers said."""

import codecs
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from tocsin_detector.flows.batch import Flows, Tally, concatenate, require_one_schema
from tocsin_detector.flows.errors import FlowError, UnknownFormatError
from tocsin_detector.flows.families import BENIGN_WORDS, UNLABELLED_WORDS
from tocsin_detector.flows.parsing.catalogue import table_formats
from tocsin_detector.flows.parsing.cells import Cells, decode
from tocsin_detector.flows.parsing.conversion import convert
from tocsin_detector.flows.parsing.diagnosis import explain_unknown
from tocsin_detector.flows.parsing.json_lines import json_object
from tocsin_detector.flows.parsing.layout import Delimited, JsonLines, Layout, recognise, zeek_fields
from tocsin_detector.flows.parsing.lines import MarkedLines
from tocsin_detector.flows.sensors import zeek, zeek_logs
from tocsin_detector.flows.sensors.joining import Joiner
from tocsin_detector.flows.settings import InputSettings

MAX_LINES_BEFORE_HEADER = 50
MAX_HEADER_CHARACTERS = 1 << 20
# In one batch. Each costs a pass of its own, so a log of little else would take too long for its size.
MAX_LAYOUT_CHANGES = 200
_MAX_REMEMBERED_LABELS = 1000
_SPREADSHEET_ERRORS = ("#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!")
_ZEEK_PATH = re.compile(r'"?#path\W+([\w-]+)')


class _State(BaseModel):
    version: Literal[1] = 1
    header: str | None = None
    """The line from which the layout was recognised."""
    lines: int = 0
    footer_lines: int = 0
    zeek_path: str | None = None
    """Which of Zeek's logs the last header named."""
    has_flows: bool = False
    """Whether the format itself has given a flow, so that its fallback is not needed."""
    waiting: str | None = None
    """The flows that are held back."""


@dataclass
class _Run:
    """Lines that share a layout, without the headers and comments between them."""

    layout: Layout
    parts: list[bytes] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)

    def numbers(self) -> pl.Series:
        return pl.Series(np.concatenate([np.arange(*span) for span in self.spans or [(0, 0)]]))


class FlowParser:
    """Reads one file. `name` is for messages; `state` is what `state()` gave, to go on from there.

    Without `merge`, each of Argus's status records stays a row of its own.
    """

    def __init__(
        self,
        name: str,
        state: str | None = None,
        settings: InputSettings | None = None,
        *,
        merge: bool = True,
    ) -> None:
        self.records = 0
        """How many sound records have been fed, flows or not."""
        self._name = name
        self._settings = settings or InputSettings()
        self._formats = table_formats(self._settings)
        column = self._settings.labels.column
        self._extra_fields = [column] if isinstance(column, str) else []
        self._merge, self._changes, self._falls_back = merge, 0, False
        try:
            self._state = _State.model_validate_json(state or "{}")
            self._joiner = Joiner(self._state.waiting)
        except (ValueError, OSError, pl.exceptions.PolarsError):
            raise FlowError(f"The saved position in {name} is damaged or from another version.") from None
        self._layout: Layout | None = None
        header = self._state.header
        self._layout = self._recognise(header) if header else None
        self._tally = Tally()
        self._unrecognised: list[str] = []
        self._labels = {*BENIGN_WORDS, *UNLABELLED_WORDS}

    def state(self) -> str:
        """JSON that covers everything fed so far."""
        self._state.waiting = self._joiner.waiting()
        return self._state.model_dump_json()

    def feed(self, data: bytes, *, more: bool = False, will_finish: bool = False) -> Flows | None:
        """The flows in some whole lines; None until the format is known.

        With `more`, the caller promises another call soon, and records are held back to meet their other parts.
        With `will_finish`, it promises to call `finish`, and a flow that Argus reports as open waits for its end.
        """
        if data and not data.endswith(b"\n"):
            raise ValueError("feed takes whole lines; give an unfinished last line to finish")
        return self._feed(data, more=more, last=not (more or will_finish))

    def _feed(self, data: bytes, *, more: bool, last: bool) -> Flows | None:
        runs = self._runs(data)
        if self._layout is None:
            return None
        runs = runs or [_Run(self._layout)]
        flows = concatenate([self._convert(run, more=more, last=last and run is runs[-1]) for run in runs])
        flows.tally.add(self._tally)
        self._tally = Tally()
        if len(self._labels) < _MAX_REMEMBERED_LABELS:
            self._labels.update(label.lower() for label in flows.table["label"].drop_nulls().unique())
        return flows

    def finish(self, last_line: bytes = b"") -> Flows | None:
        """Ends the file, given whatever follows its last newline. None if the file held nothing."""
        known = set(self._labels)
        flows = self._feed(last_line + b"\n" if last_line else b"", more=False, last=True)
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
        lines = MarkedLines(data)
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
            if self._state.zeek_path in zeek_logs.INTERIM and self._layout.format is zeek.TSV:
                self._tally.others[zeek_logs.INTERIM_RECORDS] += line - first
                self.records += line - first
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
        if self._layout and line.lstrip('"').startswith(self._layout.format.remarks):
            return False
        if path := _ZEEK_PATH.match(line):
            self._state.zeek_path = path[1]
        elif line.startswith("#close"):
            self._state.zeek_path = None
        if self._layout is None and line.strip():
            self._refuse_other_log(line)
        if (layout := self._recognise(line)) is not None:
            if self._layout:
                require_one_schema(self._layout.format.schema, layout.format.schema, self._name)
            if layout != self._layout:
                self._changes += 1
                if self._changes > MAX_LAYOUT_CHANGES:
                    raise FlowError(
                        f"{self._name} changes its columns too often, near line {self._state.lines:,}."
                    )
                self._layout, self._state.header = layout, line
            return not layout.has_header
        if self._layout and line.lstrip('"').startswith(_SPREADSHEET_ERRORS):
            return True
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
            kind = self._state.zeek_path or zeek_logs.kind_named(self._name) or "other"
            error = zeek_logs.other_log(self._name, kind)
            if self._layout:
                raise FlowError(str(error))
            raise UnknownFormatError(str(error)) if kind == "conn" else error
        return replace(layout, extra_columns=self._extra_fields)

    def _refuse_other_log(self, line: str) -> None:
        """Spares reading a file that its name and its first lines show to be another of Zeek's logs."""
        kind = zeek_logs.kind_named(self._name)
        if self._state.zeek_path in zeek_logs.INTERIM:
            kind = self._state.zeek_path
        if kind is None:
            return
        record = json_object(line) or {}
        # A syslog file, for one, may go on to hold conn records.
        is_alone = (
            record.get("_path", kind) == kind and "ts" in record and not zeek.JSON.matches(list(record))
        )
        if kind in zeek_logs.INTERIM or is_alone:
            raise zeek_logs.other_log(self._name, kind)

    def _convert(self, run: _Run, *, more: bool, last: bool) -> Flows:
        data, source = b"".join(run.parts), run.layout.format
        split = run.layout.split(data, run.numbers(), self._tally)
        flows = convert(Cells(self._name, split, self._settings.timezone), source, self._settings)
        self._state.has_flows |= flows.table.height > 0
        if source.fallback and not self._state.has_flows:
            self._falls_back |= any(f'"{name}"'.encode() in data for name in source.fallback.signature)
        if (
            isinstance(run.layout, JsonLines)
            and source.fallback
            and self._falls_back
            and not self._state.has_flows
        ):
            source = source.fallback
            fields = dict.fromkeys(self._extra_fields, ()) | dict(source.json_fields)
            split = JsonLines(source, fields, run.layout.prefixed).split(data, run.numbers(), Tally())
            flows = convert(Cells(self._name, split, self._settings.timezone), source, self._settings)
        self.records += flows.table.height + flows.tally.others.total()
        if source.joining and source.joining.status_records and not self._merge:
            return flows
        return self._joiner.join(flows, source.joining, more=more, last=last)

    def _unknown(self) -> UnknownFormatError:
        return UnknownFormatError(f"{self._name} {explain_unknown(self._unrecognised, self._formats)}.")
