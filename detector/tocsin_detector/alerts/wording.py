"""The reason for an alert on flows, as an analyst would put it."""

from collections.abc import Mapping
from typing import Any

from tocsin_detector.alerts.alert import COUNTED_ADDRESSES, Alert, Reason
from tocsin_detector.alerts.totals import Totals
from tocsin_detector.features import flow

_LONG_SECONDS = 60
_UPLOAD_BYTES = 1_000_000


def reasons_for(alert: Alert, totals: Totals) -> list[Reason]:
    count, said = alert.count, {}
    size = size_in_words(alert.bytes / count)
    said["pace"] = f"1 flow of {size}" if count == 1 else f"{count:,} flows of about {size}"
    if count > 2 and alert.start is not None and totals.latest and (span := totals.latest - alert.start) > 0:
        gap = span / (count - 1)
        pace = f"every {time_in_words(gap)}" if gap >= 0.5 else f"{1 / gap:,.0f} a second"
        said["pace"] = f"{pace} for {time_in_words(span)}, {said['pace']}"
    if totals.seconds / count >= _LONG_SECONDS:
        said["duration"] = f"open for {time_in_words(totals.seconds / count)}{' on average' * (count > 1)}"
    if totals.sent >= max(_UPLOAD_BYTES, 0.8 * alert.bytes):
        said["sent"] = (
            f"{size_in_words(totals.sent)} sent, {size_in_words(max(alert.bytes - totals.sent, 0))} received"
        )
    counts = {"sources": alert.sources, "targets": alert.targets, "ports": alert.ports}
    if many := [
        f"{n:,}{'+' * (n == COUNTED_ADDRESSES and what != 'ports')} {what}"
        for what, n in counts.items()
        if n > 1
    ]:
        said["spread"] = ", ".join(many)
    if 2 * totals.unanswered > count:
        said["answers"] = (
            "never answered"
            if totals.unanswered == count
            else f"{100 * totals.unanswered // count}% unanswered"
        )
    if totals.company == 0 and alert.direction != "inbound":
        said["peer"] = f"no other host contacts {'it' if alert.targets == 1 else 'them'}"
    return [Reason(feature=feature, value=value, weight=None) for feature, value in said.items()]


def explain_unfamiliar(row: Mapping[str, Any]) -> list[Reason]:
    port = "" if row["dst_port"] is None else f" to port {row['dst_port']}"
    kind = (
        f"{flow.DIRECTIONS[row['direction']]} {row['transport']}{port} in state {row['state'] or 'unknown'}"
    )
    return [Reason(feature="kind", value=f"{kind}, not seen in calibration", weight=None)]


def time_in_words(seconds: float) -> str:
    for unit, length, fewest in (("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= fewest * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else f"{seconds:.1g} s"


def size_in_words(count: float) -> str:
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= length:
            return f"{count / length:,.0f} {unit}"
    return f"{count:.0f} bytes"
