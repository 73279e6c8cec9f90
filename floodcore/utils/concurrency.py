"""Ordered parallel map with a bounded number of pending results."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

MAX_THREADS = 4  # each thread holds a window in memory, so more would exceed the memory budget of a run


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def get_thread_count() -> int:
    return min(get_cpu_count(), MAX_THREADS)


def map_ordered[Item, Output](
    submit: Callable[[Item], Future[Output]], items: Iterable[Item], max_pending: int
) -> Iterator[Output]:
    """Yield the result of `submit(item)` for each of `items` in order, submitting at most `max_pending` ahead."""
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_parallel[Item, Output](function: Callable[[Item], Output], items: Iterable[Item]) -> Generator[Output]:
    """Yield `function(item)` for each of `items` in order, computed in a thread pool."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        yield from map_ordered(lambda item: pool.submit(function, item), items, 2 * get_thread_count())
