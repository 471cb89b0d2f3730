"""An operator's rules for flagged flows that should raise no alert."""

import tomllib
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from tocsin_detector.errors import DetectorError
from tocsin_detector.features.home_network import AddressColumns, Subnets
from tocsin_detector.flows.schema import ATTACK
from tocsin_detector.kinds import KINDS, SUSPICIOUS

_one_or_more = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Texts = Annotated[tuple[str, ...], _one_or_more]
Ports = Annotated[tuple[Annotated[int, Field(ge=0, le=65535)], ...], _one_or_more]


class Rule(BaseModel):
    """Matches a flow that meets every condition given, each by any one of its values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    src: Texts = ()
    dst: Texts = ()
    dst_port: Ports = ()
    transport: Annotated[tuple[Literal["tcp", "udp", "icmp", "other"], ...], _one_or_more] = ()
    category: Texts = ()
    until: date | None = None
    """The last day, in UTC and by the flow's own time, on which the rule holds."""
    reason: str = ""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not (self.src or self.dst or self.dst_port or self.transport or self.category):
            raise ValueError("a rule with no condition would suppress everything")
        try:
            Subnets.parse((*self.src, *self.dst))
        except DetectorError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return self


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    suppress: tuple[Rule, ...] = ()


def load_rules(path: Path) -> tuple[Rule, ...]:
    try:
        return _File.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig"))).suppress
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DetectorError(f"{path} is not TOML in UTF-8: {error}.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join(str(part + 1) if isinstance(part, int) else part for part in fault["loc"][:3])
        reason = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise DetectorError(f"{path}: {where}: {reason.removeprefix('Value error, ')}.") from None


def suppressed(rules: Sequence[Rule], flagged: pl.DataFrame) -> pl.Series:
    addresses = AddressColumns(flagged["src_addr"], flagged["dst_addr"])
    result = pl.repeat(False, len(flagged), eager=True)
    for rule in rules:
        conditions = [
            addresses.within(flagged[column], Subnets.parse(ranges))
            for column, ranges in (("src_addr", rule.src), ("dst_addr", rule.dst))
            if ranges
        ]
        choices: dict[str, Any] = rule.model_dump(include={"dst_port", "transport", "category"})
        if ATTACK in rule.category:
            choices["category"] = (*rule.category, *KINDS, SUSPICIOUS)
        conditions += [flagged[column].is_in(list(values)) for column, values in choices.items() if values]
        if rule.until:
            end = datetime.combine(rule.until, time.max, UTC).timestamp()
            conditions.append(flagged["time"].fill_null(datetime.now(UTC).timestamp()) <= end)
        result |= pl.select(pl.all_horizontal(conditions).fill_null(False)).to_series()
    return result
