"""Compile a kernel with Numba: into an object file that loads without Numba, or with `njit`."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

from dnaclass.runtime.arrays import find, helpers, prefetch

# Numba's wrapper refers to these for exceptions and allocation, which kernels never use.
_RUNTIME_PREFIXES = ("numba_", "NRT_", "Py", "_Py")
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False, "forceinline": True}
_registered: set[Callable[..., Any]] = set()


_memchr = numba.types.ExternalFunction("memchr", numba.intp(numba.intp, numba.intc, numba.intp))


def _find_with_memchr(data: Any, byte: Any, start: Any, stop: Any) -> Any:
    def compiled(data: Any, byte: Any, start: Any, stop: Any) -> Any:
        address = np.intp(data.ctypes.data)
        found = _memchr(address + start, byte, max(0, stop - start))
        return found - address if found else stop

    return compiled


def _prefetch_instruction(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        for_reading, into_level_two, data = number(0), number(2), number(1)
        target = builder.inttoptr(arguments[0], pointer)
        builder.call(instruction, [target, for_reading, into_level_two, data])

    return numba.void(address), generate


def _prefetch_row(table: Any, row: Any) -> Any:
    instruction = intrinsic(_prefetch_instruction)

    def compiled(table: Any, row: Any) -> None:
        instruction(np.intp(table.ctypes.data) + row * table.strides[0])

    return compiled


overload(find, jit_options=_OPTIONS)(_find_with_memchr)
overload(prefetch, jit_options=_OPTIONS)(_prefetch_row)


def _register_helpers() -> None:
    for helper in set(helpers) - _registered:
        register_jitable(**_OPTIONS)(helper)
        _registered.add(helper)


def jitted(function: Callable[..., int]) -> Callable[..., int]:
    """Slow to start, but it needs nothing of LLVM's loader, and can be debugged."""
    _register_helpers()
    return numba.njit(nogil=True, **_OPTIONS)(function)  # type: ignore[no-any-return]


def object_code(
    function: Callable[..., int], signature: tuple[tuple[str, int], ...], name: str, machine: Any
) -> tuple[bytes, list[str]]:
    """Code that defines the C function `name`, and the symbols that it names but never calls."""
    _register_helpers()
    compiled = _c_function(function, signature)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = name
    unused = []
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.is_declaration and symbol.name.startswith(_RUNTIME_PREFIXES):
            symbol.name = f"dnaclass_unused_{symbol.name}"
            unused.append(symbol.name)
    return machine.emit_object(module), unused


def _c_function(function: Callable[..., int], signature: tuple[tuple[str, int], ...]) -> Any:
    """Wrap a kernel so that each array arrives as a pointer followed by its dimensions."""
    parameters: dict[str, Any] = {}
    arguments = []
    for position, (dtype, dimensions) in enumerate(signature):
        name, element = f"argument{position}", numba.from_dtype(np.dtype(dtype))
        shape = [f"{name}_{axis}" for axis in range(dimensions)]
        parameters[name] = numba.types.CPointer(element) if shape else element
        parameters.update(dict.fromkeys(shape, numba.int64))
        arguments.append(f"carray({name}, ({', '.join(shape)},))" if shape else name)
    source = f"lambda {', '.join(parameters)}: function({', '.join(arguments)})"
    entry = eval(source, {"function": function, "carray": numba.carray, "__name__": __name__})
    return numba.cfunc(numba.int64(*parameters.values()), error_model="numpy")(entry)
