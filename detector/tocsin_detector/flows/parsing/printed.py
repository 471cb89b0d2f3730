"""The layouts that ra and nfdump print for people: columns of spaces, and indented JSON."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.errors import UnknownFormatError
from tocsin_detector.flows.files import MAX_LINE_BYTES, Lines
from tocsin_detector.flows.parsing.cells import SplitLines, decode
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.sensors import argus, nfdump

INDENTED_NFDUMP = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*\n\s*"(type|cnt)" ?:')
_NFDUMP_TITLE = re.compile(
    r"Date \w+ \w+(?: \(raw\))?|Event time|(?:X-)?(?:Src|Dst) IP Addr\S*|(?:Src|Dst|In|Out) \w+|\S+"
)
# What has a space inside one value, or stands between two.
_NFDUMP_JOINS = {
    r"[,;|]|<?->": " ",
    r"\([A-Z. ]{2}\)": "",
    r"(\d{4}-\d\d-\d\d) (\d\d:)": "${1}T${2}",
    r"(\s\d+d) (\d\d:)": "${1}${2}",
    r"(\d\.\d) M\b": "${1}e6",
    r"(\d\.\d) G\b": "${1}e9",
    r"(\d\.\d) T\b": "${1}e12",
    r"(\S) +(:\d+(\s|$))": "${1}${2}",
}
_ADDRESS_AND_PORT = r"^(\d+\.\d+\.\d+\.\d+|[^.]*(?:\.\.[^.]*)?|.*)[:.](\d+(?:\.\d+)?)$"


@dataclass(frozen=True)
class Printed:
    format: InputFormat
    names: Sequence[str]
    ends: Sequence[int] = ()
    """Where each of ra's columns ends. It leaves cells empty, so they cannot be counted off."""
    has_header = True

    @property
    def prefixes(self) -> list[bytes]:
        return self.format.prefixes

    @property
    def header_word(self) -> bytes:
        return b"Proto"

    def split(self, data: bytes, numbers: pl.Series, tally: Tally) -> SplitLines:
        lines = pl.Series(decode(data).split("\n")[:-1], dtype=pl.String)
        filled = lines.str.strip_chars() != ""
        lines, numbers = lines.filter(filled), numbers.filter(filled)
        if self.ends:
            whole = lines.str.len_chars() > self.ends[-2]
            spans = zip([0, *self.ends], [*self.ends[:-1], MAX_LINE_BYTES], strict=False)
            # A port hangs on its address by a point.
            cells = [
                lines.str.slice(at, end - at).str.strip_chars().str.strip_prefix(".") for at, end in spans
            ]
        else:
            for pattern, joined in _NFDUMP_JOINS.items():
                lines = lines.str.replace_all(pattern, joined)
            words = lines.str.extract_all(r"\S+")
            whole = words.list.len() == len(self.names)
            cells = [words.list.get(index, null_on_oob=True) for index in range(len(self.names))]
        if len(broken := numbers.filter(~whole)):
            tally.skip("the line is cut short or does not fit its header", broken[0], len(broken))
        columns: dict[str, pl.Series] = {}
        for name, column in zip(self.names, cells, strict=True):
            column = column.filter(whole).replace("", None)
            if name.endswith(":Port"):
                address, port = column.str.extract_groups(_ADDRESS_AND_PORT).struct.unnest()
                columns |= {name.removesuffix(":Port"): address, name.replace("IP Addr:Port", "Pt"): port}
            else:
                columns[name] = column
        return SplitLines(list(columns), list(columns.values()), numbers.filter(whole))


def printed_header(line: str) -> Printed | None:
    if "  " not in line or "Proto" not in line:
        return None
    words = list(re.finditer(r"\S+", line))
    if argus.FORMAT.matches(names := [word[0] for word in words]) and not re.search("[\t,;|]", line):
        return Printed(argus.FORMAT, names, [word.end() for word in words])
    names = [name.replace("(..)", "") for name in _NFDUMP_TITLE.findall(line)]
    if nfdump.TEXT.matches([name.removesuffix(":Port") for name in names]) and not re.search("[\t,;|]", line):
        return Printed(nfdump.TEXT, names)
    return None


def one_record_a_line(blocks: Iterator[Lines], name: str) -> Iterator[Lines]:
    """From `nfdump -o json`: one array of flat objects, with a line for each field."""
    rest = b""
    for lines in blocks:
        *records, rest = re.split(rb"\n[ \t]{0,8}\}", rest + lines.data)
        rest = rest[max(0, rest.find(b"{")) :]
        if len(rest) > MAX_LINE_BYTES:
            raise UnknownFormatError(f"{name} has a record of more than {MAX_LINE_BYTES >> 20} MB.")
        data = b"".join(
            b"{" + record.partition(b"{")[2].translate(None, b"\r\n") + b"}\n" for record in records
        )
        yield Lines(data, lines.more or lines.last)
        if lines.last:
            yield replace(lines, data=rest.translate(None, b"\r\n") if b"{" in rest else b"")
