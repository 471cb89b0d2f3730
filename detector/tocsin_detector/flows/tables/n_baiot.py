"""N-BaIoT: 23 statistics of recent packets, each over five time scales. The file's name is its label."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from tocsin_detector.flows.families import families
from tocsin_detector.flows.parsing.cells import Cells
from tocsin_detector.flows.parsing.formats import InputFormat
from tocsin_detector.flows.schema import ATTACK, BENIGN, Schema
from tocsin_detector.flows.tables.columns import table_of

_ONE_WAY = ("weight", "mean", "variance")
_TWO_WAY = ("weight", "mean", "std", "magnitude", "radius", "covariance", "pcc")
_STREAMS = {"MI_dir": _ONE_WAY, "H": _ONE_WAY, "HH": _TWO_WAY, "HH_jit": _ONE_WAY, "HpHp": _TWO_WAY}
_SCALES = ("5", "3", "1", "0.1", "0.01")
_LABELS = {
    **dict.fromkeys(("benign", "normal"), BENIGN),
    **{name: name for name in ("ack", "combo", "junk", "scan", "syn", "tcp", "udp", "udpplain")},
    **dict.fromkeys(("abnormal", "attack", "gafgyt", "mirai"), ATTACK),
}

SCHEMA = Schema.of_groups(
    "n-baiot",
    groups={
        stream: " ".join(f"{stream}_L{scale}_{statistic}" for scale in _SCALES for statistic in statistics)
        for stream, statistics in _STREAMS.items()
    },
)


def _headerless(row: Sequence[str]) -> Sequence[str] | None:
    fits = len(row) == len(SCHEMA.numeric) and all(re.fullmatch(r"[-+0-9.,eE]+", cell) for cell in row)
    return SCHEMA.numeric if fits else None


def _convert(cells: Cells) -> pl.DataFrame:
    label = families(cells.text("label"))
    if not cells.has("label"):
        words = re.findall("[a-z]+", PurePath(cells.source).name.lower())
        named = next((family for word, family in _LABELS.items() if word in words), None)
        label = label.fill_null(pl.lit(named, pl.String))
    return table_of(cells, SCHEMA, label, signed=SCHEMA.numeric)


FORMAT = InputFormat("n-baiot", SCHEMA, SCHEMA.numeric, _convert, headerless=_headerless)
