"""How a site's logs are read and labelled. A site's TOML file embeds these."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from tocsin_detector.casebook import CASEBOOK
from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.schema import FLOW, Schema
from tocsin_system.settings import read_toml

Unjudged = Literal["unlabelled", "benign"]
MappedColumn = Literal[
    "time", "flow_id", "src_addr", "dst_addr", "src_port", "dst_port", "protocol", "icmp_type", "icmp_code",
    "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes", "packets", "bytes",
    "src_flags", "dst_flags", "service",
]  # fmt: skip
_COLUMNS_PER_GROUP = 8


def _check_pattern(pattern: str) -> str:
    import polars as pl

    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise ValueError(f"'{pattern}' is not a regular expression") from None
    return pattern


Signature = int | Annotated[str, AfterValidator(_check_pattern)]
"""A signature id, or a regular expression to look for in a signature's text, whatever its case."""


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ColumnMapping(_Settings):
    """Reads a table of no known format: into a schema of its own, or with `flow` into the flow schema."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field(default="mapped", pattern=r"^[A-Za-z0-9][\w.-]{0,63}$")
    label: str | None = None
    benign: tuple[str, ...] = ()
    """The label column's values for benign rows, if they are not the usual words."""
    numeric: tuple[str, ...] = Field(default=(), max_length=1024)
    categorical: dict[str, tuple[str, ...]] = {}
    groups: dict[str, tuple[str, ...]] = {}
    """By default, the columns in their order, eight to a group."""
    flow: dict[MappedColumn, str] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        columns = (*self.numeric, *self.categorical)
        if bool(self.flow) == bool(columns):
            raise ValueError("give either numeric and categorical columns, or flow columns")
        if self.flow and "protocol" not in self.flow:
            raise ValueError("flow must name the protocol's column")
        if self.label and self.label.lower() in map(str.lower, columns):
            raise ValueError("the label cannot also be a feature")
        if columns and self.name == FLOW.name:
            raise ValueError(f"the name '{FLOW.name}' is taken")
        try:
            self.definition()
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return self

    def definition(self) -> Schema:
        if self.flow:
            return FLOW
        columns = (*self.numeric, *self.categorical)
        starts = range(0, len(columns), _COLUMNS_PER_GROUP)
        groups = self.groups or {columns[i]: columns[i : i + _COLUMNS_PER_GROUP] for i in starts}
        return Schema(name=self.name, numeric=self.numeric, categorical=self.categorical, groups=groups)


class SuricataLabels(_Settings):
    """A flow on which a chosen signature fired is an attack. One with only other alerts gets no label."""

    alerts: tuple[Path, ...] = ()
    """EVE files, directories or globs. By default, the logs that hold the flows."""
    include: tuple[Signature, ...] = ()
    """If given, only these count, whatever their severity."""
    exclude: tuple[Signature, ...] = ()
    severity: int = Field(default=2, ge=1, le=255)
    """The least severe alert that counts. 1 is the most severe; 3 is mostly information."""
    reputation: bool = False
    """Whether address lists count. A model never sees addresses, so it cannot learn from them."""
    unalerted: Unjudged = "unlabelled"
    """What a flow with no alert is. "benign" teaches the model to miss whatever the rules miss."""


class FeedbackLabels(_Settings):
    file: Path
    """CSV with the columns alert_id and label."""
    alerts: tuple[Path, ...] = Field(min_length=1)
    """What `tocsin detect` wrote, in its default format: files, directories or globs."""


class LabelSettings(_Settings):
    """Where two sources label a flow, the later one here wins."""

    otherwise: Unjudged = "unlabelled"
    """What a flow is if no source speaks of it. "benign" is for a site whose traffic is known to be clean."""
    column: str | bool = True
    """True: the format's usual label column. False: none. Or a column's name."""
    suricata: SuricataLabels | None = None
    ranges: Path | None = None
    """CSV with the column label and any of address, peer, port, start and end."""
    feedback: FeedbackLabels | None = None
    casebook: Path | None = None
    """Holds the verdicts of `tocsin console` and `tocsin verdict`. A site's own is read unasked."""


class InputSettings(_Settings):
    labels: LabelSettings = LabelSettings()
    mapping: ColumnMapping | None = None
    timezone: str = "UTC"
    """For times written without an offset, as Argus and nfdump write them."""
    capture_idle_seconds: float = Field(default=120, ge=0.1, le=1800)
    """In a packet capture, the silence that ends a flow."""

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        import polars as pl

        try:
            pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(name or "?")
        except pl.exceptions.PolarsError:
            raise ValueError(f"'{name}' is not a time zone such as Europe/Prague") from None
        return name

    def relative_to(self, directory: Path) -> Self:
        """With each relative path taken from `directory`: that of the file that held the settings."""

        def anchored(value: object) -> object:
            if isinstance(value, dict):
                return {name: anchored(item) for name, item in value.items()}
            if isinstance(value, tuple):
                return tuple(map(anchored, value))
            return directory / value.expanduser() if isinstance(value, Path) else value

        return self.model_validate(anchored(self.model_dump()))

    def of_member(self, directory: Path) -> Self:
        """As they hold in that member's directory."""
        labels = self.labels.model_copy(update={"casebook": self.labels.casebook or CASEBOOK})
        return self.model_copy(update={"labels": labels}).relative_to(directory)


def input_settings(values: object, origin: str) -> InputSettings:
    try:
        return InputSettings.model_validate(values)
    except ValidationError as error:
        first = error.errors()[-1]
        where = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        reason = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise FlowError(f"{origin}: {where or 'inputs'}: {reason.removeprefix('Value error, ')}.") from None


def load_input_settings(path: Path) -> InputSettings:
    """From a TOML file's `inputs` table, or from the whole file if it has none."""
    document = read_toml(path, FlowError)
    if "role" in document:
        return input_settings(document.get("inputs", {}), str(path)).of_member(path.parent)
    return input_settings(document.get("inputs", document), str(path)).relative_to(path.parent)
