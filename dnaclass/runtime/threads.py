"""Run a function over a stream on several threads, keeping the order and bounding the memory."""

import contextlib
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Generic, TypeVar

from dnaclass.runtime.process import available_cpus as available_cpus

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_IN_FLIGHT = 64 << 20
_RECYCLED_BYTES = 31 << 20


def thread_count(asked: int | None) -> int:
    """Threads beyond the processors would only hold more batches in memory."""
    return 1 if asked == 1 else min(asked or available_cpus(), available_cpus())


_blas_lock = threading.RLock()  # the collector may close a job's generator at any point
_blas_jobs, _blas_limits = 0, contextlib.ExitStack()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Our threads are the only parallelism, so rounding never depends on their number.

    BLAS has one setting for the process, so only the last job to leave may put it back.
    """
    global _blas_jobs
    with _blas_lock:
        _blas_jobs += 1
        if {os.environ.get(f"{name}_NUM_THREADS") for name in ("OPENBLAS", "MKL")} != {"1"}:
            from threadpoolctl import threadpool_limits

            _blas_limits.enter_context(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_jobs -= 1
            if not _blas_jobs:
                _blas_limits.close()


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
    """Like map(). `weigh` gives the bytes that an item holds until its result has been used."""
    threads = thread_count(threads)
    _recycle_memory()
    if threads == 1:
        yield from map(function, items)
    else:
        yield from _Workers(function, iter(items), threads, weigh).results()


class _Workers(Generic[Item, Result]):
    """Threads take turns to draw an item, so each works on what it has just read into its cache."""

    def __init__(
        self,
        function: Callable[[Item], Result],
        items: Iterator[Item],
        threads: int,
        weigh: Callable[[Item], int],
    ) -> None:
        self._function, self._items, self._weigh = function, items, weigh
        self._threads, self._started = threads, 0
        self._turn, self._room = threading.Lock(), threading.Condition()
        self._weights: deque[int] = deque()  # of the items whose results have yet to be used
        self._outcomes: SimpleQueue[Future[Result] | None] = SimpleQueue()  # None ends them
        self._is_over = False

    def results(self) -> Iterator[Result]:
        try:
            self._start_another()
            while outcome := self._outcomes.get():
                yield outcome.result()
                del outcome  # a chromosome must be free to go before the next is read
                with self._room:
                    self._weights.popleft()
                    self._room.notify()
        finally:
            with self._room:
                self._is_over = True
                self._room.notify()

    def _start_another(self) -> None:
        """Only if all may be busy: each thread keeps memory of its own."""
        if self._started < self._threads and self._started <= len(self._weights):
            self._started += 1
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while not self._is_over:
            outcome: Future[Result] = Future()
            try:
                # Nothing here names the item, so it is gone by the time its result is seen.
                outcome.set_result(self._function(self._draw(outcome)))
            except BaseException as error:
                outcome.set_exception(error)

    def _draw(self, outcome: Future[Result]) -> Item:
        """The next item, with its outcome queued in its place. A failure takes a place too."""
        with self._turn:
            with self._room:
                self._room.wait_for(lambda: self._is_over or self._has_room())
            try:
                if self._is_over:
                    raise StopIteration
                item = next(self._items)
                with self._room:
                    self._weights.append(self._weigh(item))
                self._start_another()
            except BaseException as error:
                self._is_over = True
                self._outcomes.put(None if isinstance(error, StopIteration) else outcome)
                raise
            self._outcomes.put(outcome)
            return item

    def _has_room(self) -> bool:
        return len(self._weights) <= 2 * self._threads and sum(self._weights) <= _BYTES_IN_FLIGHT
