"""The names and grouping of a feature vector."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    groups: tuple[tuple[str, ...], ...]
    """Feature names in input order. A table's row is read as the sequence of these groups."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for group in self.groups for name in group)

    @property
    def group_widths(self) -> tuple[int, ...]:
        return tuple(map(len, self.groups))

    @property
    def width(self) -> int:
        return sum(self.group_widths)
