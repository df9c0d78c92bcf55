"""What a kernel's machine code depends on, found without importing Numba."""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np

# These say where and on how many threads Numba works, not what code it makes.
_IDLE_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that the code names."""
    inner = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return sorted(set(code.co_names).union(*inner))


def is_library(module: str | None) -> bool:
    """Numba has its own code for these, which their versions stand for."""
    package = (module or "").partition(".")[0]
    return package in ("numpy", "numba") or package in sys.stdlib_module_names


@functools.cache
def fingerprint(function: Callable[..., int]) -> bytes:
    """The kernel's bytecode, with every helper and constant that it reaches, wherever they lie."""
    return repr(list(_parts(function, [], []))).encode()


def _parts(value: Any, names: list[str], seen: list[object]) -> Iterator[object]:
    """`names` are the attributes that may be taken of `value`."""
    if isinstance(value, FunctionType) and not is_library(value.__module__):
        yield value.__module__, value.__qualname__, seen.index(value) if value in seen else None
        if value not in seen:
            seen.append(value)
            names = names_in(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            reached = value.__code__, value.__defaults__, cells, _named(value.__globals__, names)
            yield from _parts(reached, names, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not is_library(value.__name__) and (value, names) not in seen:
            seen.append((value, names))
            yield from _parts(_named(vars(value), names), names, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_argcount
        yield from _parts(value.co_consts, names, seen)
    elif isinstance(value, tuple | list):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _parts(item, names, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, type) and not is_library(value.__module__):  # as an enumeration
        members = getattr(value, "__members__", None)
        yield value.__qualname__, getattr(value, "_fields", None), repr(members)
    elif hasattr(value, "py_func"):  # a function that Numba has wrapped
        yield from _parts(value.py_func, names, seen)
    else:
        yield value.__qualname__ if isinstance(value, FunctionType) else repr(value)


def _named(space: dict[str, Any], names: list[str]) -> list[tuple[str, Any]]:
    return [(name, space[name]) for name in names if name in space]


@functools.cache
def toolchain() -> tuple[object, ...]:
    """The versions of all that turns bytecode into machine code, our own part included."""
    own = "compiler.py", "machine_code.py"
    files = [Path(__file__).with_name(name) for name in own]
    installed = []
    if (spec := importlib.util.find_spec("numba")) and spec.origin:
        numba = Path(spec.origin).parent
        files.append(numba / "_version.py")
        installed = sorted(name for name in os.listdir(numba.parent) if name.startswith("numba-"))
    return sys.version, np.__version__, llvmlite.__version__, installed, *map(_content, files)


def numba_settings() -> tuple[object, ...]:
    names = (name for name in os.environ if name.startswith("NUMBA_"))
    chosen = sorted((name, os.environ[name]) for name in names if name not in _IDLE_SETTINGS)
    return chosen, _content(Path(".numba_config.yaml"))


def _content(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return b""
