"""An operator's rules for flagged flows that should raise no alert."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tocsin_detector.alerts.formats import PROTOCOLS
from tocsin_detector.errors import DetectorError
from tocsin_detector.features.flow import DIRECTIONS
from tocsin_detector.features.home_network import AddressColumns, Cuts, Subnets, numbers_of
from tocsin_detector.flows.schema import ATTACK
from tocsin_detector.kinds import KINDS, SUSPICIOUS
from tocsin_system.settings import read_toml

_one_or_more = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Texts = Annotated[tuple[str, ...], _one_or_more]
Ports = Annotated[tuple[Annotated[int, Field(ge=0, le=65535)], ...], _one_or_more]
Transport = Annotated[Literal["tcp", "udp", "icmp", "other", "ipv6-icmp", "gre", "esp", "sctp"], _any_case]
"""A flow's transport, or its protocol as alerts name it."""
Direction = Annotated[Literal["transit", "outbound", "inbound", "internal", "multicast"], _any_case]

_NAMED = 5
_REMEMBERED = 1 << 15
_EPOCH = date(1970, 1, 1).toordinal()


class Rule(BaseModel):
    """Matches a flow that meets every condition given, each by any one of its values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    src: Texts = ()
    dst: Texts = ()
    dst_port: Ports = ()
    transport: Annotated[tuple[Transport, ...], _one_or_more] = ()
    category: Annotated[tuple[Annotated[str, _any_case], ...], _one_or_more] = ()
    direction: Annotated[tuple[Direction, ...], _one_or_more] = ()
    until: date | None = None
    """The last day, in UTC and by the flow's own time, on which the rule holds."""
    reason: str = ""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not (self.src or self.dst or self.dst_port or self.transport or self.category or self.direction):
            raise ValueError("a rule with no condition would suppress everything")
        try:
            for text in (*self.src, *self.dst):
                _range(text)
        except DetectorError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self

    def __str__(self) -> str:
        def either(lead: str, values: Sequence[object]) -> str:
            *some, last = [*values[:_NAMED], f"{len(values) - _NAMED} more"][: len(values)] or [""]
            return f"{lead}{', '.join(map(str, some))}{' or ' * bool(some)}{last}" if values else ""

        ends = either(" from ", self.src) + either(" to ", self.dst) + either(" on port ", self.dst_port)
        how = either(" over ", self.transport) + either(" that is flagged as ", self.category)
        return f"{either('', self.direction)} traffic{ends}{how}".lstrip()


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    suppress: tuple[Rule, ...] = ()


def load_rules(path: Path) -> tuple[Rule, ...]:
    try:
        return _File.model_validate(read_toml(path, DetectorError)).suppress
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"][:3])
        reason = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise DetectorError(f"{path}: {where}: {reason.removeprefix('Value error, ')}.") from None


class RuleIndex:
    """Matches flows against any number of rules at once.

    A set of rules is an integer with a bit for each. Each of a flow's values gives the rules that allow it, and
    the flow is suppressed if those sets share a rule.
    """

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._sources, self._targets = _Ranges([r.src for r in rules]), _Ranges([r.dst for r in rules])
        ports, transports = _Words([r.dst_port for r in rules]), _Words([r.transport for r in rules])
        kinds = _Words([r.category + (*KINDS, SUSPICIOUS) * (ATTACK in r.category) for r in rules])
        directions = _Words([[DIRECTIONS.index(each) for each in r.direction] for r in rules])
        last_days = np.array([rule.until.toordinal() - _EPOCH if rule.until else np.inf for rule in rules])
        self._ports = pl.Series(ports.named, dtype=pl.Int32).implode()
        lookups: tuple[Callable[..., int], ...] = (
            self._sources.allowing,
            self._targets.allowing,
            ports.allowing,
            lambda transport, protocol, category, direction, day: (
                transports.allowing(transport, PROTOCOLS.get(protocol, "").lower())
                & kinds.allowing(category.lower())
                & directions.allowing(direction)
                & _bits(last_days >= day)
            ),
        )
        self._lookups = [lru_cache(_REMEMBERED)(lookup) for lookup in lookups]

    def suppresses(self, flagged: pl.DataFrame) -> pl.Series:
        addresses = AddressColumns(flagged["src_addr"], flagged["dst_addr"])
        # Only what some rule can tell apart, so that a scan is a few cases and not a million.
        cases = flagged.select(
            addresses.stretches(flagged["src_addr"], self._sources.cuts),
            addresses.stretches(flagged["dst_addr"], self._targets.cuts),
            pl.when(pl.col("dst_port").is_in(self._ports)).then("dst_port"),
            "transport",
            "protocol",
            "category",
            "direction",
            pl.col("time").fill_null(time.time()) // 86_400,
        )
        distinct, (source, target, port, others) = cases.unique(), self._lookups
        hidden = [bool(source(a) & target(b) & port(c) & others(*d)) for a, b, c, *d in distinct.iter_rows()]
        verdicts = distinct.with_columns(hidden=pl.Series(hidden, dtype=pl.Boolean))
        return cases.join(verdicts, cases.columns, "left", nulls_equal=True, maintain_order="left")["hidden"]


class _Words:
    """One condition of every rule. A rule that gives no value for it allows all."""

    def __init__(self, values: Sequence[Iterable[Hashable]]) -> None:
        self._open = _bits(np.array([not each for each in values]))
        rules: defaultdict[Hashable, list[int]] = defaultdict(list)
        for number, each in enumerate(values):
            for value in each:
                rules[value].append(number)
        self._rules, self.named = rules, list(rules)
        self._naming = lru_cache(_REMEMBERED)(self._find)

    def allowing(self, *values: Hashable) -> int:
        rules = self._open
        for value in values:
            rules |= self._naming(value)
        return rules

    def _find(self, value: Hashable) -> int:
        return sum(1 << number for number in set(self._rules.get(value, ())))


class _Ranges:
    def __init__(self, texts: Sequence[Sequence[str]]) -> None:
        ranges = [list(map(_range, each)) for each in texts]
        self._words, named = _Words(ranges), {one for each in ranges for one in each}
        self.cuts = Cuts(sorted({cut for one in named for cut in one}))
        # Subnets nest or lie apart, so those that hold a stretch are a stack.
        waiting = sorted(named, key=lambda one: (-one[0], one[1]))
        holding: tuple[tuple[int, int], ...] = ()
        self._holding = [holding]
        for cut in self.cuts.numbers:
            while holding and holding[-1][1] <= cut:
                holding = holding[:-1]
            while waiting and waiting[-1][0] == cut:
                holding += (waiting.pop(),)
            self._holding.append(holding)

    def allowing(self, stretch: int) -> int:
        return self._words.allowing(*self._holding[stretch])


@lru_cache(_REMEMBERED)
def _range(text: str) -> tuple[int, int]:
    return numbers_of(*Subnets.parse([text]).subnets)


def _bits(chosen: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(chosen, bitorder="little").tobytes(), "little")
