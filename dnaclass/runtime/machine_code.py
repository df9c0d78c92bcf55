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

import llvmlite
import llvmlite.binding as llvm
import numpy as np

Signature = tuple[tuple[str, int], ...]  # each argument's dtype and number of dimensions

_PACKAGE = Path(__file__).parent.parent
_loaded: dict[tuple[Callable[..., int], Signature], Callable[..., int]] = {}
_engines: list[Any] = []  # each owns the memory that its kernel runs from
_loading = threading.Lock()


def call_compiled(
    function: Callable[..., int], arguments: tuple[Any, ...], may_compile: bool
) -> int | None:
    """None if the kernel is not in the cache and may not be compiled."""
    # Arrays that a kernel fills are made for it, so only one that it reads can be a strided view.
    arguments = tuple(
        np.ascontiguousarray(a) if isinstance(a, np.ndarray) else a for a in arguments
    )
    kinds: list[tuple[str, int]] = []
    flat: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            kinds.append((argument.dtype.char, argument.ndim))
            flat += (argument.ctypes.data, *argument.shape)
        else:
            real = isinstance(argument, float)
            kinds.append(("d" if real else "q", 0))
            flat.append(argument if real else int(argument))
    key = (function, tuple(kinds))
    if key not in _loaded:
        name = _name(*key)
        cached = _read_cache(name)
        if not (cached or may_compile):
            return None
        with _loading:
            if key not in _loaded:
                _loaded[key] = _load(name, key[1], *(cached or _compile(*key, name)))
    return _loaded[key](*flat)


def _name(function: Callable[..., int], signature: Signature) -> str:
    identity = repr((function.__module__, signature, _build_identity())).encode()
    return f"{function.__name__}_{zlib.crc32(identity):08x}{zlib.adler32(identity):08x}"


def _load(name: str, signature: Signature, code: bytes, unused: list[str]) -> Callable[..., int]:
    for symbol in unused:
        llvm.add_symbol(symbol, 1)  # any address but null satisfies the linker
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    types: list[Any] = []
    for dtype, dimensions in signature:
        scalar = ctypes.c_double if dtype == "d" else ctypes.c_int64
        types += [ctypes.c_void_p, *[ctypes.c_int64] * dimensions] if dimensions else [scalar]
    return ctypes.CFUNCTYPE(ctypes.c_int64, *types)(engine.get_function_address(name))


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
def _build_identity() -> tuple[object, ...]:
    """What the code depends on: the processor, LLVM, and every module with kernel code in it."""
    sources = (path.read_bytes() for path in sorted(_PACKAGE.glob("*/*.py")))
    checksums = [zlib.crc32(source) for source in sources if b"runtime.kernel" in source]
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), processor, llvmlite.__version__, checksums


def _cache_folders() -> list[Path]:
    if chosen := os.environ.get("DNACLASS_CACHE"):
        return [Path(chosen)]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "runtime" / "__pycache__", Path(user_cache, "dnaclass")]


def _read_cache(name: str) -> tuple[bytes, list[str]] | None:
    for folder in _cache_folders():
        # zlib's checksum turns a damaged or half-written entry into a miss.
        with contextlib.suppress(OSError, zlib.error):
            entry = zlib.decompress((folder / f"{name}.kernel").read_bytes())
            unused, _, code = entry.partition(b"\n")
            return code, unused.decode().split()
    return None


def _compile(
    function: Callable[..., int], signature: Signature, name: str
) -> tuple[bytes, list[str]]:
    from dnaclass.runtime.compiler import object_code

    code, unused = object_code(function, signature, name, _machine())
    entry = zlib.compress(" ".join(unused).encode() + b"\n" + code)
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.kernel").write_bytes(entry)
            break
    return code, unused
