"""Load compiled kernels from a cache and call them.

Starting Numba takes half a second even when its own cache is warm: longer than a gigabase takes to
count. So the cache holds object files, and loading one needs only LLVM.
"""

import contextlib
import ctypes
import functools
import importlib.util
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from dnaclass.runtime.process import text_of

Signature = tuple[tuple[str, int], ...]  # each argument's dtype and number of dimensions
Kernel = Callable[..., int]

_SCALARS = {"q": ctypes.c_int64, "Q": ctypes.c_uint64, "d": ctypes.c_double, "f": ctypes.c_float}
_KINDS = {float: "d", np.float64: "d", np.float32: "f", np.uint64: "Q"}  # all else is an int64
# Object code cannot be stepped through, nor raise an IndexError.
_DEBUGGING = ("NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK")
# These say where and on how many threads Numba works, not what code it makes.
_IDLE_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")
_loaded: dict[tuple[Kernel, Signature], Kernel | None] = {}  # None: not in the cache
_engines: list[Any] = []  # each owns the memory that its kernel runs from
_loading = threading.Lock()
_has_warned = False


def call_compiled(function: Kernel, arguments: tuple[Any, ...], may_compile: bool) -> int | None:
    """None if the kernel is not in the cache and may not be compiled."""
    kinds = [
        (each.dtype.char, each.ndim)
        if isinstance(each, np.ndarray)
        else (_KINDS.get(type(each), "q"), 0)
        for each in arguments
    ]
    key = (function, tuple(kinds))
    compiled = _loaded.get(key)
    if compiled is None and (may_compile or key not in _loaded):
        with _loading:
            compiled = _loaded[key] = _loaded.get(key) or _prepare(*key, may_compile)
    return _call(compiled, key[1], arguments) if compiled else None


def _call(compiled: Kernel, signature: Signature, arguments: tuple[Any, ...]) -> int:
    """A strided array goes in as a copy, which is copied back if the kernel changed it."""
    passed: list[Any] = []
    copies = []
    for argument, (dtype, dimensions) in zip(arguments, signature, strict=True):
        if not dimensions:
            passed.append(int(argument) if dtype == "q" else argument)
            continue
        passed.append(np.ascontiguousarray(argument, dtype))
        if argument.flags.writeable and not (
            argument.flags.c_contiguous and argument.dtype.isnative
        ):
            copies.append((argument, passed[-1], passed[-1].tobytes()))
    result = int(compiled(*passed))
    for original, copy, before in copies:
        if copy.tobytes() != before:
            original[...] = copy
    return result


def _prepare(function: Kernel, signature: Signature, may_compile: bool) -> Kernel | None:
    global _has_warned
    failure = None
    if all(os.environ.get(name, "0") in ("", "0") for name in _DEBUGGING):
        try:
            name = _name(function, signature)
            if code := _read_cache(name):
                return _load(name, signature, *code)
            if may_compile:
                _announce()
                return _load(name, signature, *_compile(function, signature, name))
        except Exception as error:  # this path leans on parts of Numba and LLVM that may change
            failure = f"{function.__name__}: {type(error).__name__}"
    if not may_compile:
        return None
    if failure and not _has_warned:
        _has_warned = True
        logging.getLogger("dnaclass").warning(
            f"compiled code cannot be cached with this Numba ({failure}), so large runs are "
            "slower. The results are the same."
        )
    from dnaclass.runtime.compiler import jitted

    return np.errstate(all="ignore")(jitted(function))  # under NUMBA_DISABLE_JIT, it is Python


@functools.cache
def _announce() -> None:
    logging.getLogger("dnaclass").info("Compiling for this processor. Later runs skip this.")


def _load(name: str, signature: Signature, code: bytes, unused: list[str]) -> Kernel:
    for symbol in unused:
        llvm.add_symbol(symbol, 1)  # any address but null satisfies the linker
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    types: list[Any] = []
    for dtype, axes in signature:
        types += [ctypes.c_void_p, *[ctypes.c_int64] * axes] if axes else [_SCALARS[dtype]]
    if not (address := engine.get_function_address(name)):
        raise LookupError(name)
    native = ctypes.CFUNCTYPE(ctypes.c_int64, *types)(address)

    def call(*arguments: Any) -> int:
        flat: list[Any] = []
        for argument, (_, axes) in zip(arguments, signature, strict=True):
            flat += (argument.ctypes.data, *argument.shape) if axes else (argument,)
        return native(*flat)  # type: ignore[no-any-return]

    return call


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        jit=True,
    )


def _cache_folders() -> list[Path]:
    if chosen := os.environ.get("DNACLASS_CACHE"):
        return [Path(chosen)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).with_name("__pycache__"), Path(user_cache, "dnaclass")]


def _read_cache(name: str) -> tuple[bytes, list[str]] | None:
    for folder in _cache_folders():
        # zlib's checksum turns a damaged or half-written entry into a miss.
        with contextlib.suppress(OSError, zlib.error):
            entry = zlib.decompress((folder / f"{name}.kernel").read_bytes())
            unused, _, code = entry.partition(b"\n")
            return code, unused.decode().split()
    return None


def _compile(function: Kernel, signature: Signature, name: str) -> tuple[bytes, list[str]]:
    from dnaclass.runtime.compiler import object_code

    code, unused = object_code(function, signature, name, _machine())
    entry = zlib.compress(" ".join(unused).encode() + b"\n" + code)
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.kernel").write_bytes(entry)
            break
    return code, unused


def _name(function: Kernel, signature: Signature) -> str:
    """It changes with all that the machine code depends on, found without importing Numba."""
    identity = _toolchain() + repr((signature, [*_parts(function, [], [])])).encode()
    return f"{function.__name__}_{zlib.crc32(identity):08x}{zlib.adler32(identity):08x}"


@functools.cache
def _toolchain() -> bytes:
    """The processor, and all that turns bytecode into code for it, our own part included."""
    files = [Path(__file__), Path(__file__).with_name("compiler.py"), Path(".numba_config.yaml")]
    versions = [sys.version, np.__version__, llvmlite.__version__]
    if (spec := importlib.util.find_spec("numba")) and spec.origin:
        numba = Path(spec.origin).parent
        files.append(numba / "_version.py")
        versions += sorted(name for name in os.listdir(numba.parent) if name.startswith("numba-"))
    names = (name for name in os.environ if name.startswith("NUMBA_"))
    settings = sorted((name, os.environ[name]) for name in names if name not in _IDLE_SETTINGS)
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    parts = llvm.get_process_triple(), processor, versions, settings, *map(text_of, files)
    return repr(parts).encode()


def _parts(value: Any, names: list[str], seen: list[object]) -> Iterator[object]:
    """A function's bytecode, with every helper and constant that it reaches, wherever they lie.

    `names` are the attributes that may be taken of `value`.
    """
    if isinstance(value, FunctionType) and not _is_library(value.__module__):
        yield value.__module__, value.__qualname__, seen.index(value) if value in seen else None
        if value not in seen:
            seen.append(value)
            names = _names_in(value.__code__)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            reached = value.__code__, value.__defaults__, cells, _named(value.__globals__, names)
            yield from _parts(reached, names, seen)
    elif isinstance(value, ModuleType):
        yield value.__name__
        if not _is_library(value.__name__) and (value, names) not in seen:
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
    else:
        yield value.__qualname__ if isinstance(value, FunctionType) else repr(value)


def _named(space: dict[str, Any], names: list[str]) -> list[tuple[str, Any]]:
    return [(name, space[name]) for name in names if name in space]


def _names_in(code: CodeType) -> list[str]:
    """The globals and attributes that the code names."""
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return sorted(set(code.co_names).union(*inner))


def _is_library(module: str | None) -> bool:
    """Numba has its own code for these, which their versions stand for."""
    package = (module or "").partition(".")[0]
    return package in ("numpy", "numba") or package in sys.stdlib_module_names
