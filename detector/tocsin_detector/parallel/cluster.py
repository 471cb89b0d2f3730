"""A client of the operator's own Dask cluster. It starts no cluster and listens on nothing."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tocsin_detector.errors import DetectorError
from tocsin_detector.parallel.tasks import Answer, Task, perform, request
from tocsin_system.text import notify

if TYPE_CHECKING:
    from distributed import Future

_CONNECT_SECONDS = 10


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = _checked(address)
        try:
            from distributed import Client
        except ImportError:
            raise DetectorError("--scheduler needs an extra: pip install 'tocsin[dask]'.") from None
        # Dask would log each failure that is reported below, with a traceback.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, RuntimeError, TypeError) as error:
            raise DetectorError(
                f"No Dask scheduler can be reached at {address}: {str(error).rstrip('.')}."
            ) from error
        try:
            self._check_installed()
        except BaseException:
            self._client.close()
            raise

    def size(self) -> int:
        try:
            return max(len(self._client.nthreads()), 1)
        except (OSError, RuntimeError) as error:
            raise self._lost() from error

    def submit(self, task: Task[Any]) -> "Future[Answer]":
        if self._client.status != "running":
            raise self._lost()
        future: Future[Answer] = self._client.submit(perform, *request(task, remote=True), pure=False)
        return future

    def as_finished(self, futures: list["Future[Answer]"]) -> Iterator["Future[Answer]"]:
        from distributed import as_completed

        finished: Iterator[Future[Answer]] = as_completed(futures, loop=self._client.loop, raise_errors=False)
        return finished

    def answer(self, future: "Future[Answer]") -> Answer:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise DetectorError("Several workers died on one task; their memory may be too small.") from error
        except (CancelledError, OSError) as error:
            raise self._lost() from error

    def close(self) -> None:
        self._client.close()

    def _lost(self) -> DetectorError:
        return DetectorError(f"The scheduler at {self._address} was lost.")

    def _check_installed(self) -> None:
        """With a function of Python's own: a machine without Tocsin could not even load one of ours."""
        wanted = version("tocsin")
        found = self._client.run(version, "tocsin", on_error="return")
        if not found:
            notify(f"Waiting for a worker to join {self._address}.")
        try:
            found[self._address] = self._client.run_on_scheduler(version, "tocsin")
        except ImportError as error:
            found[self._address] = error
        for address, answer in found.items():
            # A worker that has just died is no fault of the cluster's.
            if answer != wanted and not isinstance(answer, OSError):
                has = f"Tocsin {answer}" if isinstance(answer, str) else "no Tocsin"
                raise DetectorError(
                    f"{address} has {has}; the scheduler and every worker need Tocsin {wanted}."
                )


def _checked(address: str) -> str:
    """Given no host, or an in-process address, Dask would look for its own by a route to a public server."""
    full = address if "://" in address else f"tcp://{address}"
    try:
        parts = urlsplit(full)
        if parts.scheme in ("tcp", "tls") and parts.hostname and parts.port and not parts.path:
            return full
    except ValueError:
        pass
    raise DetectorError(f"{address!r} is not a scheduler's address such as tcp://127.0.0.1:8786.")
