"""Run jobs on a Dask cluster. Its scheduler and workers need floodcore, and its workers the files at the same paths."""

import importlib.util
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from rasterio.env import set_gdal_config

from floodcore.errors import FloodcoreError, InputError
from floodcore.io.raster import DEFAULT_CACHE_BYTES
from floodcore.messages.catalog import Message
from floodcore.utils.concurrency import map_ordered

WORKER_TIMEOUT_S = 60
POLL_INTERVAL_S = 2
log = logging.getLogger(__name__)


@contextmanager
def connect_to_scheduler(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("dask_missing", address) from error
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=15, set_as_default=False))
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError("no_scheduler", address) from error
        _check_installed(client, address)
        yield client


def _check_installed(client: Any, address: str) -> None:
    """Raise InputError if the scheduler or a worker lacks floodcore. The check sends only standard library code."""
    if not client.run_on_scheduler(importlib.util.find_spec, "floodcore"):
        raise InputError("scheduler_lacks_floodcore", address)
    if unprepared_workers := [
        name for name, module_spec in client.run(importlib.util.find_spec, "floodcore").items() if not module_spec
    ]:
        raise InputError("worker_lacks_floodcore", address, worker=unprepared_workers[0])


def _run_task[Item, Output](function: Callable[[Item], Output], item: Item) -> Output:
    set_gdal_config("GDAL_CACHEMAX", 4 * DEFAULT_CACHE_BYTES)
    return function(item)


@dataclass(frozen=True)
class _MonitoredFuture:
    """A Dask future whose `result` fails when the cluster has no workers. Dask's own would block indefinitely."""

    client: Any
    address: str
    future: Any

    def cancel(self) -> None:
        self.future.cancel()

    def result(self) -> Any:
        from distributed import KilledWorker

        while True:
            try:
                return self.future.result(POLL_INTERVAL_S)
            except KilledWorker as error:
                raise FloodcoreError("worker_died") from error
            except TimeoutError:
                if self.future.status == "error":  # raised by the task, not by the poll
                    raise
            self._wait_for_worker()

    def _wait_for_worker(self) -> None:
        try:
            if not self.client.nthreads():
                log.warning(Message("waiting_for_worker", subject=self.address, seconds=WORKER_TIMEOUT_S))
                self.client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
        except OSError as error:
            raise InputError("workers_lost", self.address) from error


def map_on_cluster[Item, Output](
    address: str, function: Callable[[Item], Output], items: Iterable[Item]
) -> Generator[Output]:
    """Yield `function(item)` for each of `items` in order, computed on the cluster at `address`.

    `function` is submitted as a task rather than scattered, so that Dask can recompute it if a worker dies.
    """
    with connect_to_scheduler(address) as client:
        function_future = client.submit(lambda: function, pure=False)
        max_pending = 3 * sum(client.nthreads().values())

        def submit_item(item: Item) -> Any:
            return _MonitoredFuture(client, address, client.submit(_run_task, function_future, item, pure=False))

        yield from map_ordered(submit_item, items, max_pending)
