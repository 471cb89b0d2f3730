"""Reads a file, or standard input, of any known format."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from tocsin_detector.flows.batch import Flows, Tally, concatenate
from tocsin_detector.flows.diagnosis import explain_unreadable
from tocsin_detector.flows.errors import FlowError, UnknownFormatError
from tocsin_detector.flows.parser import FlowParser
from tocsin_detector.flows.settings import InputSettings

BATCH_BYTES = 8 << 20
MAX_LINE_BYTES = 16 << 20


def read_flows(path: str | Path, settings: InputSettings | None = None) -> Flows:
    return concatenate(list(iter_flows(path, settings)), str(path))


def iter_flows(path: str | Path, settings: InputSettings | None = None) -> Iterator[Flows]:
    name = str(path)
    with Path(path).open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        parser = FlowParser(name, settings=settings)
        rest = b""
        while block := stream.read(BATCH_BYTES):
            lines, newline, rest = (rest + block).rpartition(b"\n")
            if flows := parser.feed(lines + newline, more=True):
                yield flows
        if not (flows := parser.finish(rest)):
            raise UnknownFormatError(f"{name} is empty.")
        yield flows
