"""Kernels: plain Python loops that run as they are on small inputs and compiled on large ones.

A kernel takes C-contiguous arrays and scalars, returns an int, and neither allocates nor raises.
The size of its first argument measures its work. Compiled, it releases the GIL and checks no index.
"""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from dnaclass.runtime.arrays import Bytes

Arguments = ParamSpec("Arguments")
Function = TypeVar("Function", bound=Callable[..., Any])

# Interpreting this many items takes about as long as loading compiled code.
compile_after = float(os.environ.get("DNACLASS_COMPILE_AFTER", 20_000))
helpers: list[Callable[..., Any]] = []

# An unsigned index spares compiled code the test for Python's negative indices.
unsigned = np.uint64


def inlined(function: Function) -> Function:
    """Let kernels call this function."""
    helpers.append(function)
    return function


def kernel(function: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """Interpret `function` until it has had enough work to repay compiling, then compile it."""
    inlined(function)
    work = 0

    @functools.wraps(function)
    def run(*arguments: Any, **_: Any) -> int:
        nonlocal work
        work += arguments[0].size
        if work < compile_after:
            with np.errstate(all="ignore"):
                return int(function(*arguments))  # type: ignore[call-arg]
        from dnaclass.runtime.machine_code import call_compiled

        return call_compiled(function, arguments)

    return run


def find(data: Bytes, byte: int, start: int, stop: int) -> int:
    """The first position of `byte` in data[start:stop], else `stop`. Compiles to C's memchr."""
    match = re.compile(re.escape(bytes([byte]))).search(data.data, start, stop)
    return match.start() if match else stop
