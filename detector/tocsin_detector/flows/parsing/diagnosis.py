"""Says why a file was not recognised."""

from collections.abc import Sequence

from tocsin_detector.flows.errors import lacking
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.parsing.layout import header_names
from tocsin_detector.flows.sensors import argus

_MAGIC = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text; save it as UTF-8",
    (b"PK\x03\x04",): "is a zip archive or a spreadsheet's workbook; unpack it, or save it as CSV",
    (b"\xd0\xcf\x11\xe0",): "is a spreadsheet's workbook; save it as CSV",
    (b"\x0c\xa5", b"\xa5\x0c"): "is a binary nfdump file; export it with 'nfdump -r FILE -o csv'",
    (b"\x04\x22\x4d\x18", b"7z\xbc\xaf"): "is packed with lz4 or 7-Zip; unpack it first",
    (b"\x83\x10\x00\x20",): f"is a binary Argus file; {argus.CURE}",
    (b"\nFlow Record:",): "is nfdump's raw layout; export it with 'nfdump -r FILE -o csv'",
    (b"<?xml",): "is XML, which is no flow format; for ra, leave out '-M xml'",
}


def explain_unreadable(start: bytes) -> str | None:
    """What is wrong with a file that starts with these bytes and so cannot be lines of text."""
    for prefixes, explanation in _MAGIC.items():
        if start.startswith(prefixes):
            return explanation
    if b"\x00" in start[:64].lstrip(b"\x00"):
        return "is binary data or UTF-16 text, not a flow log in UTF-8"
    if start.partition(b"\n")[0].strip(b"\r").count(b"\r") > 0:
        return "ends its lines with a carriage return alone; save it with Unix or Windows line endings"
    return None


def explain_unknown(lines: Sequence[str], formats: Sequence[InputFormat]) -> str:
    if lines[0].strip() == "{" or lines[0].lstrip().startswith("["):
        return "is one JSON document; the JSON formats have one record a line"
    return explain_columns(max(map(header_names, lines[:5]), key=len), formats)


def explain_columns(columns: Sequence[str], formats: Sequence[InputFormat]) -> str:
    nearest = min(formats, key=lambda known: len(known.missing(columns)) / len(known.signature))
    missing = nearest.missing(columns)
    if missing and (len(formats) == 1 or len(missing) < len(nearest.signature) / 2):
        return lacking(nearest.name, missing)
    return "is in no known flow format; a log needs its header, and any other table a column mapping"
