"""Long lists are shown a page at a time, the newest page first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    """Items `first` to `last` of `total`, counted from 1, oldest first."""

    items: Sequence[T]
    first: int
    last: int
    total: int
    size: int

    @property
    def earlier(self) -> int | None:
        return self.first - 1 or None

    @property
    def later(self) -> int | None:
        return min(self.last + self.size, self.total) if self.last < self.total else None


def page_of(items: Sequence[T], size: int, until: int | None = None) -> Page[T]:
    """A page is named by its last item, so it holds still while the list grows. None follows the newest."""
    last = int(min(len(items), math.inf if until is None else max(until, 1)))
    start = max(last - size, 0)
    return Page(items[start:last], start + 1, last, len(items), size)
