"""What the readers produce: the flow schema that all sensors share, and the shape of a table schema.

In every table a null means that the source does not say. It never stands for zero.
"""

from collections.abc import Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

BENIGN = "benign"
ATTACK = "attack"
"""The family of an attack whose source names none, and the second class of a two-class schema."""

TRANSPORTS = ("tcp", "udp", "icmp", "other")

STATES = (
    "attempt",  # TCP: a SYN that nothing answered
    "rejected",  # TCP: a SYN answered by a reset
    "established",  # TCP: both sides sent SYN; neither FIN nor reset was seen
    "closed",  # TCP: both sides sent SYN, then a FIN and no reset
    "reset",  # TCP: both sides sent SYN, then a reset
    "partial",  # TCP: anything else, such as a connection picked up midway or a FIN scan
    "one_way",  # not TCP: only the source sent
    "two_way",  # not TCP: the destination sent too
)
UNANSWERED = ("attempt", "rejected", "one_way")


class Schema(BaseModel):
    """The columns that a model may use. It is plain JSON, so a model file can carry a user's own schema.

    The table of a benchmark schema holds exactly `numeric` (Float64, finite and within float32's range,
    of either sign), `categorical` (String, possibly outside the vocabulary) and `label`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    numeric: tuple[str, ...]
    categorical: dict[str, tuple[str, ...]] = {}
    """Each column's fixed vocabulary."""
    groups: dict[str, tuple[str, ...]]
    """Related columns, in the order in which a row is read as a sequence. Each column is in one group."""
    classes: tuple[str, ...] = (BENIGN, ATTACK)
    """Benign comes first. With two classes every family is an attack; with more, labels are class names."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        columns = sorted([*self.numeric, *self.categorical])
        grouped = sorted(column for group in self.groups.values() for column in group)
        if not columns or len(set(columns)) < len(columns) or "label" in columns:
            raise ValueError("a schema needs columns with distinct names, none of them 'label'")
        if grouped != columns:
            raise ValueError("each column must be in exactly one group")
        if len(self.classes) < 2 or self.classes[0] != BENIGN:
            raise ValueError(f"the classes must be '{BENIGN}' and at least one more")
        return self

    @classmethod
    def of_groups(
        cls,
        name: str,
        groups: Mapping[str, str],
        categorical: Mapping[str, str] | None = None,
        classes: tuple[str, ...] = (BENIGN, ATTACK),
    ) -> Self:
        """A schema from space-separated names. Columns with no vocabulary are numeric."""
        vocabularies = {column: tuple(words.split()) for column, words in (categorical or {}).items()}
        columns = {group: tuple(words.split()) for group, words in groups.items()}
        numeric = tuple(c for group in columns.values() for c in group if c not in vocabularies)
        return cls(name=name, numeric=numeric, categorical=vocabularies, groups=columns, classes=classes)


FLOW = Schema.of_groups(
    "flow",
    groups={
        "endpoints": "transport src_port dst_port icmp_type icmp_code",
        "volume": "duration src_packets dst_packets src_bytes dst_bytes packets bytes",
        "connection": "state src_syn src_fin src_rst dst_syn dst_fin dst_rst",
    },
    categorical={"transport": " ".join(TRANSPORTS), "state": " ".join(STATES)},
)
"""The sensor-neutral part of `columns.FLOW_COLUMNS`. Its table holds all of those, with the types given there."""
