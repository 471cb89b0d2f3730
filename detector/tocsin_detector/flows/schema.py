"""What the readers produce: the flow schema that all sensors share, and the shape of a table schema.

In every table a null means that the source does not say. It never stands for zero.
"""

from collections.abc import Mapping
from typing import Self

import polars as pl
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

FLOW_COLUMNS: Mapping[str, pl.DataType] = {
    # The first packet, in seconds since 1970 UTC. Absent in NetFlow v2 tables. Logs are not sorted by it.
    "time": pl.Float64(),
    # The sensor's name for the flow: Zeek's uid, Suricata's flow_id. Absent for the other sensors.
    "flow_id": pl.String(),
    # The side that sent first, and the other. IPv6 is in its short lower-case form; a flow that
    # is not IP may hold MAC addresses. Absent in tables that were published without addresses.
    "src_addr": pl.String(),
    "dst_addr": pl.String(),
    # Absent unless the protocol is TCP, UDP or SCTP.
    "src_port": pl.Int32(),
    "dst_port": pl.Int32(),
    # The IP protocol number. Absent if the flow is not IP, or the sensor does not name the protocol.
    "protocol": pl.Int32(),
    # The protocol, coarsely; "icmp" covers ICMPv6. Never absent.
    "transport": pl.Enum(TRANSPORTS),
    # Of the first packet. Absent unless the transport is ICMP. Zeek logs no code for a request or its
    # reply, so there it is 0, as the standards require. Older Suricata logs may omit both.
    "icmp_type": pl.Int32(),
    "icmp_code": pl.Int32(),
    # Seconds from the first packet to the last; 0 for one packet. Absent in NetFlow v2 tables, where
    # it cannot be trusted.
    "duration": pl.Float64(),
    # Packets sent by each side. Absent where Argus was asked for totals only.
    "src_packets": pl.Int64(),
    "dst_packets": pl.Int64(),
    # Bytes sent by each side, from the IP header on. Suricata and Argus count frames, so their values
    # are estimates: Ethernet's header is taken off, and its padding where that can be told.
    "src_bytes": pl.Int64(),
    "dst_bytes": pl.Int64(),
    # Both sides together. Present even where the sensor does not split them.
    "packets": pl.Int64(),
    "bytes": pl.Int64(),
    # Whether that side ever sent the TCP flag. Absent unless the flow is TCP and the sensor logs flags.
    "src_syn": pl.Boolean(),
    "src_fin": pl.Boolean(),
    "src_rst": pl.Boolean(),
    "dst_syn": pl.Boolean(),
    "dst_fin": pl.Boolean(),
    "dst_rst": pl.Boolean(),
    # Worked out from the flags and packets above in one way for every sensor. Absent when they are.
    "state": pl.Enum(STATES),
    # The application protocol in the sensor's own words. For display only: sensors disagree on it.
    "service": pl.String(),
    # Whether one of Suricata's rules fired on the flow. For labelling only; absent for the other sensors.
    "alerted": pl.Boolean(),
    # "benign", or an attack family. Absent if the flow is unlabelled.
    "label": pl.String(),
}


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
"""The sensor-neutral part of FLOW_COLUMNS. Its table holds all of those, with the types given there."""
