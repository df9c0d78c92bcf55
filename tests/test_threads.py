"""Threads keep order and read only a little ahead; work keeps within the machine's means."""

import itertools
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from dnaclass.errors import TooLargeError
from dnaclass.runtime import process as resources
from dnaclass.runtime.threads import ordered_map, single_threaded_blas


@pytest.fixture(autouse=True)
def nine_processors(monkeypatch):
    monkeypatch.setattr("dnaclass.runtime.threads.available_cpus", lambda: 9)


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


def test_there_are_no_more_threads_than_processors():
    def worker(_):
        time.sleep(0.002)
        return threading.current_thread()

    assert 1 < len(set(ordered_map(worker, range(200), 64))) <= 9


def test_overlapping_jobs_give_the_host_its_blas_threads_back(monkeypatch):
    def blas_threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    with threadpool_limits(2):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


@pytest.mark.parametrize(
    "files",
    [
        {"cgroup": "0::/job/step", "job/memory.max": "300000000", "job/cpu.max": "50000 100000",
         "job/step/memory.max": "max", "job/step/cpu.max": "max 100000"},
        {"cgroup": "4:memory:/a\n1:cpu,cpuacct:/", "memory/a/memory.limit_in_bytes": "300000000",
         "cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
    ],
)  # fmt: skip
def test_the_limits_of_a_job_or_container_are_respected(files, monkeypatch):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content + "\n")
    monkeypatch.setattr(resources, "_PROCESS", Path())
    monkeypatch.setattr(resources, "_CGROUPS", Path())
    assert resources._cpu_quotas.__wrapped__() == [1]
    resources.require_memory(2e8, "the index", "Use less.")
    with pytest.raises(
        TooLargeError, match=r"index needs about 1\.5 GB .* job .* 300 MB\. Use less"
    ):
        resources.require_memory(1.5e9, "the index", "Use less.")


def test_ulimit_bounds_the_memory():
    code = "from dnaclass.runtime.process import spare_memory; print(*spare_memory())"
    command = ["sh", "-c", 'ulimit -v 500000; exec "$@"', "sh", sys.executable, "-c", code]
    room, bound = subprocess.check_output(command, text=True).split(maxsplit=1)
    assert 0 < int(room) < 512_000_000 and bound == "ulimit -v\n"


def test_a_signal_is_handled_while_the_main_thread_is_in_native_code():
    code = """if True:
        import ctypes, os, signal
        from dnaclass.runtime.process import end_on
        end_on([signal.SIGTERM], lambda number, _: os._exit(128 + number))
        ctypes.CDLL(None).system(b"echo; read line")  # returns only when its input ends
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM
