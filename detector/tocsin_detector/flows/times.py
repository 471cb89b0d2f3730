"""Reads times as sensors write them."""

import polars as pl

_LAST_SECOND = 32_503_680_000  # The year 3000. As milliseconds it would be January 1971.
_DATE = r"^(\d{4})[-/](\d\d)[-/](\d\d)[T ]"
# Day and month cannot be told apart in these, and the seconds are usually gone.
_SPREADSHEET = r"^(\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}:\d\d|\d{4}[-/]\d\d[-/]\d\d \d?\d:\d\d$)"


def parse_times(
    text: pl.Series, timezone: str, *, decimal_comma: bool = False
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Seconds since 1970, and the rows that are wrong, by what is wrong with them.

    Takes seconds or milliseconds since 1970, and year-first dates. `timezone` is for dates without an offset.
    """
    faults = {}
    seconds = text.cast(pl.Float64, strict=False)
    if seconds.null_count() > text.null_count():
        text = text.str.strip_chars()
        if decimal_comma:
            text = text.str.replace(",", ".", literal=True)
        seconds = text.cast(pl.Float64, strict=False).fill_null(_dates(text, timezone))
        if seconds.has_nulls():
            unread = seconds.is_null() & ~text.is_in(["", "-"])
            faults["was rewritten by a spreadsheet; use the sensor's own file"] = unread & text.str.contains(
                _SPREADSHEET
            )
            faults["is not a time"] = unread
    faults["was rounded by a spreadsheet; use the sensor's own file"] = text.str.contains(
        r"^\d(\.\d{1,8})?[eE]\+(09|1\d)$"
    )
    seconds = (seconds / 1000).zip_with(seconds > _LAST_SECOND, seconds)
    faults["is out of range"] = ~seconds.is_between(-86400, _LAST_SECOND)
    return seconds, faults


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
