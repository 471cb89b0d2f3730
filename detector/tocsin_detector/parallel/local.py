"""Worker processes on this machine. They open no socket, and end with their parent however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from tocsin_detector.errors import DetectorError
from tocsin_detector.parallel.tasks import Answer, Task, perform, request

_ATTEMPTS = 3


class Processes:
    """Each process is a pool of its own, since one death breaks a whole pool and all that it was running."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads = ThreadPoolExecutor(count)
        self._own = threading.local()
        # Forking would copy the locks that polars' and torch's threads hold.
        self._context = multiprocessing.get_context("spawn")
        self._lifeline, self._held = self._context.Pipe(duplex=False)

    def size(self) -> int:
        return self._count

    def submit(self, task: Task[Any]) -> Future[Answer]:
        return self._threads.submit(self._perform, task)

    def as_finished(self, futures: list[Future[Answer]]) -> Iterator[Future[Answer]]:
        return as_completed(futures)

    def answer(self, future: Future[Answer]) -> Answer:
        return future.result()

    def close(self) -> None:
        self._held.close()
        self._threads.shutdown(cancel_futures=True)
        self._lifeline.close()

    def _perform(self, task: Task[Any]) -> Answer:
        for _ in range(_ATTEMPTS):
            if self._held.closed:
                break
            if getattr(self._own, "pool", None) is None:
                self._own.pool = ProcessPoolExecutor(1, self._context, _start, (self._lifeline,))
            pool: ProcessPoolExecutor = self._own.pool
            try:
                return pool.submit(perform, *request(task, remote=False)).result()
            except BrokenProcessPool:
                self._own.pool = None
        raise DetectorError(f"A worker died {_ATTEMPTS} times on one task; if memory is short, lower --jobs.")


def _start(lifeline: Connection) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
