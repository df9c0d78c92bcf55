"""This process: the processors and memory that it may use, its progress, and its end."""

import contextlib
import functools
import math
import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from dnaclass.errors import TooLargeError

_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


def available_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return min([len(os.sched_getaffinity(0)), *_cpu_quotas()])
    return os.cpu_count() or 1


def require_memory(size: float, work: str, remedy: str) -> None:
    """Refuse `work` (a noun phrase), if `size` more bytes cannot be had. `remedy` is a sentence."""
    room, bound = spare_memory()
    if size > room:
        raise TooLargeError(
            f"{work} needs about {_amount(size)} of memory, and {bound} leaves {_amount(room)}. "
            f"{remedy}"
        )


def spare_memory() -> tuple[int, str]:
    """The bytes that this process may still take, and what sets that bound."""
    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, shared, _, _, data, *_ = _numbers(_PROCESS / "statm") or [0] * 6
    held = (resident - shared) * page
    bounds = [(os.sysconf("SC_PHYS_PAGES") * page - held, "this machine")]
    for folder in _cgroups("memory"):
        limits = _numbers(folder / "memory.max") or _numbers(folder / "memory.limit_in_bytes")
        bounds += [(limit - held, "the limit of this job or container") for limit in limits]
    for kind, used, flag in ((resource.RLIMIT_AS, mapped, "v"), (resource.RLIMIT_DATA, data, "d")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            bounds.append((limit - used * page, f"ulimit -{flag}"))
    room, bound = min(bounds)
    return max(0, room), bound


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


@functools.cache
def _cpu_quotas() -> list[int]:
    quotas = []
    for folder in _cgroups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        times = [number for name in files for number in _numbers(folder / name)]
        if len(times) == 2 and min(times) > 0:
            quotas.append(math.ceil(times[0] / times[1]))
    return quotas


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in both versions."""
    for line in text_of(_PROCESS / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """Without `max` and -1, which mean no limit."""
    return [int(word) for word in text_of(path).split() if word.isdigit()]


def text_of(path: Path) -> str:
    """Empty if it cannot be read."""
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""


@dataclass
class Progress:
    task: str = "Working"
    done: float = 0
    total: float | None = None

    def begin(self, task: str, total: float | None = None) -> None:
        self.task, self.done, self.total = task, 0, total


progress = Progress()


_PATIENCE = 0.2  # seconds that the main thread has to act on a signal itself


def end_on(numbers: Iterable[int], end: Callable[[int, object], NoReturn]) -> None:
    """Handle these signals, unless they are ignored, by a function that ends the process.

    Python runs handlers only between the main thread's bytecodes, so a second thread stands by.
    `end` may run on both at once.
    """
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in handled:
        signal.signal(number, end)

    def stand_by() -> None:
        while (number := os.read(reader, 1)[0]) not in handled:
            pass
        time.sleep(_PATIENCE)
        end(number, None)

    threading.Thread(target=stand_by, daemon=True).start()
