"""Load compiled kernels from a cache and call them.

Starting Numba takes half a second even when its own cache is warm: longer than a gigabase takes to
count. So the cache holds object files, and loading one needs only LLVM.
"""

import contextlib
import ctypes
import functools
import os
import threading
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from dnaclass.runtime.fingerprint import fingerprint, numba_settings, toolchain

Signature = tuple[tuple[str, int], ...]  # each argument's dtype and number of dimensions
Kernel = Callable[..., int]

_SCALARS = {"q": ctypes.c_int64, "Q": ctypes.c_uint64, "d": ctypes.c_double, "f": ctypes.c_float}
_KINDS = {float: "d", np.float64: "d", np.float32: "f", np.uint64: "Q"}  # all else is an int64
# Object code cannot be stepped through, nor raise an IndexError.
_DEBUGGING = ("NUMBA_DISABLE_JIT", "NUMBA_BOUNDSCHECK")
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
    result = compiled(*passed)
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
                return _load(name, signature, *_compile(function, signature, name))
        except Exception as error:  # this path leans on parts of Numba and LLVM that may change
            failure = f"{function.__name__}: {type(error).__name__}"
    if not may_compile:
        return None
    if failure and not _has_warned:
        import logging

        _has_warned = True
        logging.getLogger("dnaclass").warning(
            f"compiled code cannot be cached with this Numba ({failure}), so large runs are "
            "slower. The results are the same."
        )
    from dnaclass.runtime.plain_jit import jitted

    return jitted(function)


def _name(function: Kernel, signature: Signature) -> str:
    identity = _build() + repr((signature, numba_settings())).encode() + fingerprint(function)
    return f"{function.__name__}_{zlib.crc32(identity):08x}{zlib.adler32(identity):08x}"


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


@functools.cache
def _build() -> bytes:
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return repr((llvm.get_process_triple(), processor, toolchain())).encode()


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
