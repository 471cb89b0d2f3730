"""Runs the steps of a pipeline side by side, each in a thread. numpy and polars let go of the interpreter's lock."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from queue import Empty, SimpleQueue
from typing import TypeVar

_QUIET_SECONDS = 0.2
_BATCHES_AHEAD = 2

T = TypeVar("T")
U = TypeVar("U")


def read_ahead(items: Iterator[T], depth: int = 1, *, wait: bool = False) -> Generator[T | None, None, None]:
    """Makes the next items while the caller works on this one. Yields None while the input is quiet.

    With `wait`, closing it waits for the item in hand. A read from a quiet pipe could take for ever.
    """
    made: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
    room, closed = threading.Semaphore(depth), threading.Event()

    def make() -> None:
        try:
            while room.acquire() and not closed.is_set():
                made.put((next(items),))
        except BaseException as error:
            made.put(error)

    (thread := threading.Thread(target=make, daemon=True)).start()
    try:
        while True:
            try:
                result = made.get(timeout=_QUIET_SECONDS)
            except Empty:
                yield None
                continue
            if isinstance(result, StopIteration):
                return
            if isinstance(result, BaseException):
                raise result
            room.release()
            yield result[0]
    finally:
        closed.set()
        room.release()
        if wait:
            thread.join()


def staged(step: Callable[[T], U], items: Generator[T | None, None, None]) -> Generator[U | None, None, None]:
    """`step` of each item, in order, in a thread of its own."""
    with closing(items):
        yield from read_ahead(
            (None if item is None else step(item) for item in items), _BATCHES_AHEAD, wait=True
        )
