"""Secrets that are made ahead of their use, and must never be used twice."""

import os
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar
from weakref import WeakSet

T = TypeVar("T")


class Stock(Generic[T]):
    """Each secret is handed out once, even across threads, and never to a forked child."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._items: deque[T] = deque()
        _STOCKS.add(self)

    def fill(self, count: int) -> None:
        while len(self._items) < count:
            self._items.append(self._make())

    def discard(self) -> None:
        self._items.clear()

    def take(self) -> T:
        try:
            return self._items.popleft()
        except IndexError:
            return self._make()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Masks cannot be copied or stored: using one twice reveals an update.")


_STOCKS: WeakSet[Stock[Any]] = WeakSet()


def _discard_stocks() -> None:
    for stock in _STOCKS:
        stock.discard()


# Comparing process ids would not do: a descendant can be given the id of the process that made the masks.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_discard_stocks)
