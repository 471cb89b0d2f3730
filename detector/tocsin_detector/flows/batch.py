"""A table of flows, with an account of every record that was read to make it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tocsin_detector.flows.errors import FlowError
from tocsin_detector.flows.schema import BENIGN, Schema


@dataclass
class Tally:
    """What became of the records. Headers, comments and blank lines are not records."""

    problems: Counter[str] = field(default_factory=Counter)
    """Records that could not be read, by reason."""
    first_lines: dict[str, int] = field(default_factory=dict)
    """Where each problem first occurs; 0 in a source without lines."""
    others: Counter[str] = field(default_factory=Counter)
    """Sound records that are not flows, by kind: Suricata's DNS events, for example."""
    paired: int = 0
    """Records that were joined to another: a second direction, or a later status record."""
    labelled: Counter[str] = field(default_factory=Counter)
    """How many rows each source of labels labelled."""

    def skip(self, reason: str, line: int, records: int = 1) -> None:
        self.problems[reason] += records
        self.first_lines[reason] = min(line, self.first_lines.get(reason, line))

    def add(self, other: "Tally") -> None:
        for reason, records in other.problems.items():
            self.skip(reason, other.first_lines[reason], records)
        self.others.update(other.others)
        self.labelled.update(other.labelled)
        self.paired += other.paired

    def describe_problems(self) -> list[str]:
        """One phrase a reason, the commonest first."""
        return [
            f"{reason} ({records:,} skipped"
            + (f", first on line {line:,})" if (line := self.first_lines[reason]) else ")")
            for reason, records in self.problems.most_common()
        ]


@dataclass(frozen=True)
class Flows:
    """A whole file, or one batch of it."""

    format: str
    definition: Schema
    table: pl.DataFrame
    """In the file's order."""
    tally: Tally = field(default_factory=Tally)
    packets: int | None = None
    """None if the format does not count packets."""
    source: str = ""
    """The file's name; the first one's, if there were several."""

    def presumed_benign(self) -> "Flows":
        """The same flows, with each unlabelled one labelled benign."""
        return replace(self, table=self.table.with_columns(pl.col("label").fill_null(BENIGN)))

    @property
    def schema(self) -> str:
        return self.definition.name

    @property
    def flows(self) -> int:
        """Flow records read. That is the table's height, plus the records that were joined to another."""
        return self.table.height + self.tally.paired

    @property
    def benign(self) -> int:
        return int((self.table["label"] == BENIGN).sum())

    @property
    def attack(self) -> int:
        return int((self.table["label"] != BENIGN).sum())

    @property
    def unlabelled(self) -> int:
        return self.flows - self.benign - self.attack

    @property
    def skipped(self) -> int:
        return self.tally.problems.total()

    @property
    def problems(self) -> Mapping[str, int]:
        return self.tally.problems


def require_one_schema(first: Schema, second: Schema, where: str) -> None:
    if first != second:
        raise FlowError(f"{where} brings '{second.name}' data after '{first.name}' data; keep them apart.")


def concatenate(batches: Sequence[Flows]) -> Flows:
    """One or more batches of one schema as one."""
    tally = Tally()
    for batch in batches:
        require_one_schema(batches[0].definition, batch.definition, batch.source)
        tally.add(batch.tally)
    packets = [batch.packets for batch in batches if batch.packets is not None]
    return Flows(
        format="+".join(dict.fromkeys(name for batch in batches for name in batch.format.split("+"))),
        definition=batches[0].definition,
        table=pl.concat([batch.table for batch in batches]),
        tally=tally,
        packets=sum(packets) if packets else None,
        source=batches[0].source,
    )
