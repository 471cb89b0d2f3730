"""What a group's flows add up to. A batch's share has the same form, so a follower saves only that."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import ConfigDict, with_config

from tocsin_detector.alerts.alert import COUNTED_ADDRESSES, LISTED_FLOWS, Activity, AlertFlow
from tocsin_detector.flows.labels.scope import Scope, flow_form, port_ranges
from tocsin_detector.flows.schema import UNANSWERED
from tocsin_detector.kinds import SUSPICIOUS

LISTED = [name for name in AlertFlow.model_fields if name != "community_id"]
_MOST_EVIDENCE = 10
_MOST_FORMS = 100
_MOST_STRETCHES = 64
_LAST_SECOND = 2**40
_ESTABLISHED = ["established", "closed", "reset"]

T = TypeVar("T")


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(slots=True)
class Totals:
    votes: dict[str, int]
    """How many flows were put in each category."""
    flows: list[str]
    """Each as JSON, which takes a third of the memory of a dict."""
    ports: bytes
    """The distinct ports as uint16: as a set, a full scan would take forty times the memory."""
    count: int
    volume: float
    """In bytes, as is `sent`."""
    handshakes: int
    start: float | None
    end: float | None
    sources: list[str]
    targets: list[str]
    evidence: list[str] = field(default_factory=list)
    peak: float | None = None
    latest: float | None = None
    """When the last flow started."""
    seconds: float = 0
    sent: float = 0
    unanswered: int = 0
    company: int | None = None
    """The most other hosts that were seen to contact a target. None if the model keeps no count."""
    forms: list[int] | None = None
    """None if they are not all known."""
    step: int = 1
    """A power of two, so that stretches can be joined as the group goes on."""
    stretches: dict[int, int] = field(default_factory=dict)
    """How many flows started in each stretch of `step` seconds since 1970."""

    def scope(self, ahead: float) -> Scope:
        def known(values: list[Any] | None, most: int) -> list[Any] | None:
            return sorted(values) if values and len(values) < most else None

        timed = sum(self.stretches.values()) == self.count
        return Scope(
            first=self.start,
            last=self.latest if timed else self.end,
            ahead=ahead,
            sources=known(self.sources, COUNTED_ADDRESSES),
            targets=known(self.targets, COUNTED_ADDRESSES),
            ports=port_ranges(struct.unpack(f"<{len(self.ports) // 2}H", self.ports)),
            forms=known(self.forms, _MOST_FORMS),
        )

    def activity(self) -> Activity | None:
        if not self.stretches:
            return None
        numbers = range(min(self.stretches), max(self.stretches) + 1)
        flows = [self.stretches.get(number, 0) for number in numbers]
        return Activity(start=numbers.start * self.step, step=self.step, flows=flows)

    @property
    def category(self) -> str:
        """The commonest name, as long as a third of the flows bear it."""
        if len(self.votes) == 1:
            return next(iter(self.votes))
        name, count = max(self.votes.items(), key=lambda vote: (vote[0] != SUSPICIOUS, vote[1], vote[0]))
        return SUSPICIOUS if SUSPICIOUS in self.votes and 3 * count < self.count else name

    def add(self, more: "Totals") -> None:
        """It takes from `more` the flows that there is no room to list."""
        for name, count in more.votes.items():
            self.votes[name] = self.votes.get(name, 0) + count
        if more.ports != self.ports:
            self.ports = np.unique(np.frombuffer(self.ports + more.ports, "<u2")).tobytes()
        self.count += more.count
        self.volume += more.volume
        self.handshakes += more.handshakes
        self.seconds += more.seconds
        self.sent += more.sent
        self.unanswered += more.unanswered
        if more.start is not None and (self.start is None or more.start < self.start):
            self.start = more.start
        self.end, self.latest = _most(self.end, more.end), _most(self.latest, more.latest)
        self.peak, self.company = _most(self.peak, more.peak), _most(self.company, more.company)
        self.sources = _distinct(self.sources, more.sources, COUNTED_ADDRESSES)
        self.targets = _distinct(self.targets, more.targets, COUNTED_ADDRESSES)
        self.evidence = _distinct(self.evidence, more.evidence, _MOST_EVIDENCE)
        self.forms = self.forms and more.forms and _distinct(self.forms, more.forms, _MOST_FORMS)
        self._add_stretches(more)
        del more.flows[LISTED_FLOWS - len(self.flows) :]
        self.flows += more.flows

    def _add_stretches(self, more: "Totals") -> None:
        starts = [(n * each.step, count) for each in (self, more) for n, count in each.stretches.items()]
        if starts:
            span = _second(self.latest or 0) - _second(self.start or 0)
            self.step, self.stretches = 1 << (span // _MOST_STRETCHES).bit_length(), {}
            for second, count in starts:
                self.stretches[second // self.step] = self.stretches.get(second // self.step, 0) + count


def totals_by_group(flagged: pl.DataFrame) -> Iterator[tuple[int, Totals]]:
    """For each value of the column `group`."""
    listed = flagged.filter(pl.int_range(pl.len()).over("group") < LISTED_FLOWS)
    # A flow with a time is named by it; only one without needs its file and row.
    unneeded = () if listed["time"].has_nulls() else ("row", "file")
    shown = [name for name in LISTED if name not in unneeded and listed[name].null_count() < len(listed)]
    flows = listed.select("group", flow=pl.struct(shown).struct.json_encode())
    votes = flagged.group_by("group", "category").len()

    def distinct(name: str) -> pl.Expr:
        return pl.col(name).drop_nulls().unique(maintain_order=True)

    sums = flagged.with_columns(
        pl.col("bytes", "src_bytes").cast(pl.Float64),
        pl.col("dst_port") % 65536,
        form=flow_form(),
        end=pl.col("time") + pl.col("duration").fill_null(0),
        unanswered=pl.col("state").is_in(UNANSWERED),
        handshakes=pl.col("state").is_in(_ESTABLISHED) & (pl.col("src_packets") >= 3),
    ).group_by("group")
    # In the order of the fields of Totals.
    table = sums.agg(
        distinct("dst_port"),
        pl.len(),
        pl.col("bytes", "handshakes").sum(),
        pl.col("time").min().alias("start"),
        pl.col("end").max(),
        distinct("src_addr").head(COUNTED_ADDRESSES),
        distinct("dst_addr").head(COUNTED_ADDRESSES),
        distinct("evidence").head(_MOST_EVIDENCE),
        pl.col("score", "time").max(),
        pl.col("duration", "src_bytes", "unanswered").sum(),
        pl.col("company").max(),
        distinct("form").head(_MOST_FORMS),
    )
    steps, stretches = _stretches(flagged)
    by_category: dict[int, dict[str, int]] = {}
    for number, name, count in votes.iter_rows():
        by_category.setdefault(number, {})[name] = count
    by_group: dict[int, list[str]] = {}
    for number, flow in flows.iter_rows():
        by_group.setdefault(number, []).append(flow)
    for number, ports, *rest in zip(*(column.to_list() for column in table), strict=True):
        packed = struct.pack(f"<{len(ports)}H", *ports)
        totals = Totals(by_category[number], by_group[number], packed, *rest)
        totals.step, totals.stretches = steps.get(number, 1), stretches.get(number, {})
        yield number, totals


def _stretches(flagged: pl.DataFrame) -> tuple[dict[int, int], dict[int, dict[int, int]]]:
    """Each group's `step` and `stretches`, as `Totals.add` would have them."""
    second = pl.col("second")
    span = (second.max() - second.min()).over("group")
    counts = (
        flagged.select("group", second=pl.col("time").clip(0, _LAST_SECOND).cast(pl.Int64, strict=False))
        .drop_nulls()
        .with_columns(step=pl.lit(2, pl.Int64).pow(64 - (span // _MOST_STRETCHES).bitwise_leading_zeros()))
        .group_by("group", "step", second // pl.col("step"))
        .len()
    )
    steps, stretches = {}, dict[int, dict[int, int]]()
    for number, step, stretch, count in counts.iter_rows():
        steps[number], stretches.setdefault(number, {})[stretch] = step, count
    return steps, stretches


def _second(time: float) -> int:
    return int(min(max(time, 0), _LAST_SECOND))


def _most(one: Any, other: Any) -> Any:
    return other if one is None or (other is not None and other > one) else one


def _distinct(known: list[T], more: list[T], most: int) -> list[T]:
    return known if len(known) >= most or more == known else list(dict.fromkeys(known + more))[:most]
