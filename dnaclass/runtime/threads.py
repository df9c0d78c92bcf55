"""Run a function over a stream on several threads, keeping the order and bounding the memory."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_IN_FLIGHT = 64 << 20
_RECYCLED_BYTES = 31 << 20


def available_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our threads are the only parallelism, so rounding never depends on their number."""
    if os.environ.get("OPENBLAS_NUM_THREADS") == os.environ.get("MKL_NUM_THREADS") == "1":
        yield
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


@functools.cache
def _recycle_memory() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh
    pages for each batch. Elsewhere this costs nothing.
    """
    bytes(_RECYCLED_BYTES)


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None,
    weigh: Callable[[Item], int] = lambda _: 0,
) -> Iterator[Result]:
    """Like map(). The calling thread draws the items, so reading overlaps the work."""
    threads = threads or available_cpus()
    _recycle_memory()
    if threads == 1:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    pending: deque[tuple[Future[Result], int]] = deque()
    try:
        for item in items:
            pending.append((pool.submit(function, item), weigh(item)))
            del item  # a chromosome must be free to go before the next is read
            while pending and (
                len(pending) > 2 * threads
                or pending[0][0].done()
                or sum(weight for _, weight in pending) > _BYTES_IN_FLIGHT
            ):
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
