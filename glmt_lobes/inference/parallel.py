"""Work on several cores, with the results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
#: As the built-in `map`.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
#: Each holds a batch's activations, and more would mostly wait for the interpreter's lock.
MOST_WORKERS = 16


def usable_cores() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


@contextmanager
def threaded_map(workers: int, at_start: Callable[[], object] | None = None) -> Iterator[Map]:
    """A `map` that keeps `workers` threads busy, and reads only as far ahead as that takes."""
    if workers == 1:
        yield map
        return
    pool = ThreadPoolExecutor(workers, initializer=at_start)

    def in_order(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        started: deque[Future[Any]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > workers:
                yield started.popleft().result()
        yield from (result.result() for result in started)

    try:
        yield in_order
    finally:
        pool.shutdown(cancel_futures=True)
