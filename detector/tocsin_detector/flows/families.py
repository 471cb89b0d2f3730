"""Turns the words in a label column into "benign", an attack family, or no label."""

import re
import unicodedata

import polars as pl

from tocsin_detector.flows.parsing.cells import each_word
from tocsin_detector.flows.schema import ATTACK, BENIGN

BENIGN_WORDS = (
    *(BENIGN, "normal", "legitimate", "0", "0.0", "false", "no"),
    *("false positive", "fp", "false alarm", "false alert", "true negative"),
)
ATTACK_WORDS = (ATTACK, "malicious", "anomaly", "abnormal", "1", "1.0", "true", "yes", "true positive", "tp")
UNLABELLED_WORDS = (
    *("background", "unknown", "unlabelled", "unlabeled"),
    *("", "-", "-1", "?", "(empty)", "nan", "na", "n/a", "null", "none"),
)
# Windows-1252's dash is not UTF-8, so it arrives as the replacement character.
_DASHES = str.maketrans(dict.fromkeys("\u2013\u2014\x96\ufffd", "-"))


def family(word: str) -> str | None:
    word = " ".join(unicodedata.normalize("NFKC", word).translate(_DASHES).split()).rstrip(".")
    lower = re.sub(r"_|(?<=[a-z])-(?=[a-z])", " ", word.lower())
    if lower in UNLABELLED_WORDS:
        return None
    return BENIGN if lower in BENIGN_WORDS else ATTACK if lower in ATTACK_WORDS else word


def families(verdicts: pl.Series, details: pl.Series | None = None) -> pl.Series:
    """`verdicts` decides. Where it only says that a flow is an attack, `details` may name the family."""
    labels = each_word(verdicts, family, pl.String()).alias("label")
    if details is None or not details.count():
        return labels
    named = families(details)
    return named.zip_with(((labels == ATTACK) & (named != BENIGN)).fill_null(False), labels).alias("label")
