"""The ordered map keeps order, reports failures in their place and reads only a little ahead."""

import itertools
import threading
import time

import pytest

from dnaclass.runtime.threads import ordered_map


def unevenly_slow(number):
    time.sleep(number % 3 / 1000)
    return 1 / (number - 20)


@pytest.mark.parametrize("threads", [1, 2, 9])
def test_results_and_then_the_first_failure_come_in_order(threads):
    def items(count):
        yield from range(count)
        raise OSError

    for count, failure in [(15, OSError), (22, ZeroDivisionError)]:
        found = []
        with pytest.raises(failure):
            for result in ordered_map(unevenly_slow, items(count), threads):
                found.append(result)
        assert found == [1 / (number - 20) for number in range(min(count, 20))]


@pytest.mark.parametrize(("weight", "most"), [(0, 7), (1 << 30, 1)])
def test_reading_ahead_is_bounded_and_ends_with_the_consumer(weight, most):
    before, numbers = set(threading.enumerate()), itertools.count()
    results = ordered_map(abs, numbers, 3, lambda _: weight)
    assert next(results) == 0
    time.sleep(0.05)
    workers = set(threading.enumerate()) - before
    results.close()
    for worker in workers:
        worker.join(10)
    assert workers and not any(worker.is_alive() for worker in workers)
    assert next(numbers) <= most
