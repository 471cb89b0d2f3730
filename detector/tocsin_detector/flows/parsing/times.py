"""Reads times as sensors write them."""

import polars as pl

_LAST_SECOND = 32_503_680_000  # The year 3000. As milliseconds it would be January 1971.
_DATE = r"^(\d{4})[-/](\d\d)[-/](\d\d)[T ]"
# Day first or month first, a bare clock, no seconds, or a rounded 1.55E+09.
_REWRITTEN = (
    r"^(\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}\b|\d{1,2}:\d\d|\d{4}[-/]\d\d[-/]\d\d \d?\d:\d\d$"
    r"|\d{1,3}([,. ]\d{3}){3}|\d+,\d+$)"
)
_ROUNDED = r"^\d([.,]\d{1,8})?[eE]\+(09|1\d)$"
SERIAL_DAYS = (25_569, 80_000)
"""A spreadsheet's dates from 1970 on, when it shows them as numbers."""


def parse_times(text: pl.Series, timezone: str, *, decimal_comma: bool = False) -> pl.Series:
    """Seconds since 1970; null where there is no time.

    Takes seconds or milliseconds since 1970, and year-first dates. `timezone` is for dates without an offset.
    """
    seconds = text.cast(pl.Float64, strict=False)
    if seconds.null_count() > text.null_count():
        text = text.str.strip_chars()
        if decimal_comma:
            text = text.str.replace(",", ".", literal=True)
        seconds = text.cast(pl.Float64, strict=False).fill_null(_dates(text, timezone))
    if seconds.is_between(0, _LAST_SECOND).all():
        return seconds
    seconds = (seconds / 1000).zip_with(seconds > _LAST_SECOND, seconds)
    return seconds.set(~seconds.is_between(-86400, _LAST_SECOND).fill_null(True), None)


def rewritten(text: pl.Series, seconds: pl.Series, *, dated: bool) -> pl.Series:
    """The rows that bear a spreadsheet's marks."""
    rows = (seconds == seconds.floor()).fill_null(False)
    if rows.any():
        rows &= text.str.contains(_ROUNDED)
    if seconds.null_count() > text.null_count():
        rows |= seconds.is_null() & text.str.contains(_REWRITTEN)
    is_serial = seconds.is_between(*SERIAL_DAYS)
    if is_serial.any():
        # A capture's clock may start in 1970, but it gives microseconds, not a spreadsheet's 15 digits.
        rows |= is_serial & text.str.contains(r"^\s*\d{5}([.,]\d*)?\s*$" if dated else r"^\d{5}[.,]\d{9,10}$")
    return rows


def _dates(text: pl.Series, timezone: str) -> pl.Series:
    zoned = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False, cache=False)
    micros = zoned.dt.epoch("us")
    if micros.null_count() > text.null_count():
        text = text.str.replace(_DATE, "${1}-${2}-${3}T")
        zoned = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", strict=False, cache=False)
        local = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False, cache=False)
        local = local.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        micros = zoned.dt.epoch("us").fill_null(local.dt.epoch("us"))
    return (micros // 1_000_000) + (micros % 1_000_000) / 1e6
