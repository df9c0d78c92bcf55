"""Pieces of work for the threads, small enough to bound the memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias, TypeVar

from dnaclass.io.batch import Batch
from dnaclass.runtime.arrays import row_slices
from dnaclass.runtime.threads import ordered_map, single_threaded_blas

Done = TypeVar("Done")
# A piece of work for one thread, and the bytes of input that it keeps in memory.
Job: TypeAlias = tuple[Callable[[], Done], int]


def run_jobs(jobs: Iterator[Job[Done]], threads: int | None) -> Iterator[Done]:
    with single_threaded_blas():
        yield from ordered_map(lambda job: job[0](), jobs, threads, lambda job: job[1])


def batch_jobs(
    batches: Iterator[Batch], width: int, work: Callable[[Batch], Done]
) -> Iterator[Job[Done]]:
    """Jobs small enough that `width` numbers for each of their records take little memory."""
    for batch in batches:
        for rows in row_slices(len(batch), width):
            yield (
                partial(work, batch[rows]),
                batch.held_bytes * (rows.stop - rows.start) // len(batch),
            )
        del batch  # a chromosome must be free to go before the next is read
