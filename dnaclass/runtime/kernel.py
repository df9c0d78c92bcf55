"""Kernels: plain Python loops that run as they are on small inputs and compiled on large ones.

A kernel takes arrays and scalars, returns an int, and neither allocates nor raises. C-contiguous
arrays, read-only and memory-mapped ones too, are used in place; any other costs a copy. Scalars
arrive as int64, except that floats, np.float32 and np.uint64 keep their types.
The size of its first argument measures its work. Compiled, it releases the GIL and checks no index.
"""

import functools
import math
import os
import sys
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from dnaclass.runtime.arrays import inlined

Arguments = ParamSpec("Arguments")

# Interpreting this many items takes about as long as loading compiled code.
compile_after = float(os.environ.get("DNACLASS_COMPILE_AFTER", 20_000))
_LOADER = "dnaclass.runtime.machine_code"


def kernel(function: Callable[Arguments, int], weight: int = 1) -> Callable[Arguments, int]:
    """Interpret `function` until it has had enough work to repay compiling, then compile it."""
    inlined(function)
    work = 0

    @functools.wraps(function)
    def run(*arguments: Any, **_: Any) -> int:
        nonlocal work
        work += weight * arguments[0].size
        is_due = work >= compile_after
        # Once another kernel has paid for loading LLVM, code from the cache is nearly free.
        if is_due or (_LOADER in sys.modules and compile_after < math.inf):
            from dnaclass.runtime.machine_code import call_compiled

            if (result := call_compiled(function, arguments, may_compile=is_due)) is not None:
                return result
        with np.errstate(all="ignore"):
            return int(function(*arguments))  # type: ignore[call-arg]

    return run


def heavy_kernel(function: Callable[Arguments, int]) -> Callable[Arguments, int]:
    """A kernel with a loop of its own for each item of its first argument."""
    return kernel(function, weight=10)
