"""Compile kernels with `numba.njit` and nothing else of Numba's: slow to start, but it lasts."""

import functools
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from dnaclass.runtime.arrays import Bytes, find, helpers, lanes, prefetch, put
from dnaclass.runtime.fingerprint import is_library, names_in


def jitted(function: Callable[..., int]) -> Callable[..., int]:
    compiled = _jitted(function)

    def call(*arguments: Any) -> int:
        with np.errstate(all="ignore"):  # under NUMBA_DISABLE_JIT, it is still Python
            return int(compiled(*arguments))

    return call


@functools.cache
def _jitted(function: Any) -> Any:
    """A copy whose helpers are compiled too. The original stays as it is, for the interpreter."""
    names = names_in(function.__code__)
    space = {**function.__globals__, **_replaced(function.__globals__, names)}
    cells = [CellType(_replacement(c.cell_contents, names)) for c in function.__closure__ or ()]
    copy = FunctionType(function.__code__, space, None, function.__defaults__, tuple(cells))
    return numba.njit(nogil=True, error_model="numpy")(copy)


def _replaced(space: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: _replacement(space[name], names) for name in names if name in space}


def _replacement(value: Any, names: list[str]) -> Any:
    if isinstance(value, ModuleType) and not is_library(value.__name__):
        module = ModuleType(value.__name__)
        vars(module).update(_replaced(vars(value), names))
        return module
    if any(value is helper for helper in (*helpers, find, prefetch, lanes, put)):
        return _jitted(_find if value is find else value)
    return value


def _find(data: Bytes, byte: int, start: int, stop: int) -> int:
    for at in range(start, stop):
        if data[at] == byte:
            return at
    return stop
