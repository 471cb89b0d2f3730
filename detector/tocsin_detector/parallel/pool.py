"""Chooses where tasks run, and hands back their results."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

from tocsin_detector.errors import DetectorError
from tocsin_detector.parallel.cluster import Cluster
from tocsin_detector.parallel.local import Processes
from tocsin_detector.parallel.tasks import Answer, R, Task
from tocsin_system.cores import cores


class _Workers(Protocol):
    """Each kind has futures of its own."""

    def size(self) -> int: ...

    def submit(self, task: Task[Any]) -> Any: ...

    def as_finished(self, futures: list[Any]) -> Iterator[Any]: ...

    def answer(self, future: Any) -> Answer: ...


@dataclass(frozen=True)
class Pool:
    workers: _Workers | None
    """None: this process does the work."""

    def as_finished(self, tasks: Iterable[Task[R]], result: type[R]) -> Iterator[R]:
        if not (workers := self.workers):
            return (task.run() for task in tasks)
        futures = workers.as_finished([workers.submit(task) for task in tasks])
        return (_opened(workers.answer(future), result) for future in futures)

    def in_order(self, tasks: Iterable[Task[R]], result: type[R]) -> Iterator[R]:
        """Takes tasks only a little ahead of the caller, so that results do not pile up in memory."""
        if not (workers := self.workers):
            yield from (task.run() for task in tasks)
            return
        started: deque[object] = deque()
        for task in tasks:
            started.append(workers.submit(task))
            if len(started) > 2 * workers.size():
                yield _opened(workers.answer(started.popleft()), result)
        while started:
            yield _opened(workers.answer(started.popleft()), result)


@contextmanager
def open_pool(scheduler: str | None, jobs: int | None, *, worthwhile: int) -> Iterator[Pool]:
    """`worthwhile` is the most processes that the work would repay the start of."""
    if scheduler is not None and jobs:
        raise DetectorError("Give either --scheduler or --jobs.")
    count = jobs or min(cores(), worthwhile)
    if scheduler is None and count < 2:
        yield Pool(None)
        return
    workers: Processes | Cluster = Processes(count) if scheduler is None else Cluster(scheduler)
    with closing(workers):
        yield Pool(workers)


def _opened(answer: Answer, result: type[R]) -> R:
    error, text = answer
    if error is not None:
        raise DetectorError(error)
    return result.model_validate_json(text)
