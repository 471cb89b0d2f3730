"""Any unknown word names an attack family, so a slip of the pen would make an attack of benign flows."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from tocsin_detector.flows.batch import Flows
from tocsin_detector.flows.schema import ATTACK, BENIGN

_MEANT = (
    *(BENIGN, "normal", "legitimate", "false", "false positive", "false alarm"),
    *("background", "unknown", "unlabelled"),
)
_LIKE_BENIGN = re.compile(
    r"(benign|normal)(\b|_|traffic|flow).*|clean|good|harmless|legit|ok|safe"
    r"|(no|non|not)[ _-]?(an )?(attack|malicious|threat)|false[ _-]?(alarm|alert|pos).*"
    r"|dismiss(ed)?|ignored?|noise|expected|(white|allow)[ _-]?listed|authori[sz]ed"
)
_MAX_WORDS = 1000
"""More than this in one batch are ids, not labels."""


@lru_cache(maxsize=4096)
def likely_meant(label: str, also: tuple[str, ...] = ()) -> str | None:
    """For a family's name that looks like a word for no attack, that word."""
    if label in (BENIGN, ATTACK):
        return None
    if _LIKE_BENIGN.fullmatch(label.lower()):
        return BENIGN
    near = difflib.get_close_matches(label.lower()[:100], (*_MEANT, *also), n=1, cutoff=0.8)
    return near[0] if near else None


def without_slips(flows: Flows, benign_words: Sequence[str] = ()) -> tuple[Flows, dict[str, str]]:
    """The flows, with each doubtful word of their label column taken off, and what each may have meant."""
    labels = flows.table["label"]
    words = labels.drop_nulls().unique().sort()
    also = tuple(word.lower() for word in benign_words)
    slips = {word: meant for word in words.head(_MAX_WORDS) if (meant := likely_meant(word, also))}
    if not slips:
        return flows, slips
    table = flows.table.with_columns(label=pl.when(~pl.col("label").is_in(list(slips))).then("label"))
    return replace(flows, table=table), slips
