"""Labels by address, port and time, from a small CSV file."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.labels.sheet import read_sheet, sheet_label
from tocsin_detector.flows.parsing.times import SERIAL_DAYS

MAX_RANGES = 10_000
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class Range:
    """Each condition that is None holds for every flow."""

    address: Network | None
    peer: Network | None
    ports: tuple[int, int] | None
    start: float | None
    end: float | None
    label: str | None


def read_ranges(path: Path, timezone: str, notify: Callable[[str], None] | None = None) -> list[Range]:
    ranges = []
    for place, row in read_sheet(path, ("label",), ("address", "peer", "port", "start", "end"), notify):
        start, end = _time(place, row["start"], timezone), _time(place, row["end"], timezone, end=True)
        if start is not None and end is not None and end < start:
            raise FlowError(f"{place}: the range ends before it starts.")
        networks = _network(place, row["address"]), _network(place, row["peer"])
        ranges.append(
            Range(*networks, _ports(place, row["port"]), start, end, sheet_label(place, row["label"]))
        )
        if len(ranges) > MAX_RANGES:
            raise FlowError(f"{path} has more than {MAX_RANGES:,} ranges.")
    return ranges


def _network(place: str, text: str) -> Network | None:
    try:
        return None if text in ("", "*") else ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise FlowError(f"{place}: '{text}' is not an address or a network such as 10.0.0.0/24.") from None


def _ports(place: str, text: str) -> tuple[int, int] | None:
    if text in ("", "*"):
        return None
    match = re.fullmatch(r"([0-9]{1,5})(?:\.0+|\s*-\s*([0-9]{1,5}))?", text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise FlowError(f"{place}: '{text}' is not a port or a range such as 6000-6010.")
    return int(match[1]), int(match[2] or match[1])


def _time(place: str, text: str, timezone: str, *, end: bool = False) -> float | None:
    """An end includes the whole of the day, minute or second that it names."""
    if text in ("", "*"):
        return None
    if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", text) and not re.fullmatch(r"(19|20)[0-9]{6}", text):
        if SERIAL_DAYS[0] <= float(text) <= SERIAL_DAYS[1]:
            raise FlowError(f"{place}: '{text}' may be a spreadsheet's count of days; write a date and time.")
        return float(text) + (0.999999 if end and "." not in text else 0)
    try:
        moment = datetime.fromisoformat(text.replace("/", "-"))
        if end and not re.search(r":\d\d[.,]\d", text):
            clock = re.search(r"[T ]\d\d(:\d\d)?(:\d\d)?", text)
            seconds = 86400 if not clock else 1 if clock[2] else 60 if clock[1] else 3600
            moment += timedelta(seconds=seconds, microseconds=-1)
        return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).timestamp()
    except (ValueError, OverflowError):
        raise FlowError(
            f"{place}: '{text}' is not a time such as 2024-03-01 14:30:00, with the year first, "
            "or seconds since 1970."
        ) from None
