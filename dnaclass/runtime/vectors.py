"""Teach Numba `lanes` and `put`, so that a kernel can keep sums in vector registers."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from dnaclass.runtime.kernel import LANES, lanes, put


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = context.get_value_type(_Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _load(_: Any, values: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=1)

    return _Lanes(values.dtype)(values, types.intp), generate


def _store(_: Any, values: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=1)

    return types.void(values, types.intp, _Lanes(values.dtype)), generate


def _arithmetic(instruction: str) -> Any:
    """Between lanes and lanes, or lanes and a scalar of their type."""

    def typed(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            one, other = arguments
            if other.type != one.type:
                first = builder.insert_element(one, other, ir.IntType(32)(0))
                everywhere = ir.VectorType(ir.IntType(32), LANES)(None)
                other = builder.shuffle_vector(first, first, everywhere)
            return getattr(builder, instruction)(one, other)

        return left(left, right), generate

    apply = intrinsic(typed)

    def compiled(left: Any, right: Any) -> Any:
        return apply(left, right)

    def choose(left: Any, right: Any) -> Any:
        return compiled if isinstance(left, _Lanes) and right in (left, left.dtype) else None

    return choose


def register(options: dict[str, Any]) -> None:
    load, store = intrinsic(_load), intrinsic(_store)
    overload(lanes, options)(lambda values, start: lambda values, start: load(values, start))
    overload(put, options)(
        lambda values, start, vector: lambda values, start, vector: store(values, start, vector)
    )
    overload(operator.add, options)(_arithmetic("fadd"))
    overload(operator.mul, options)(_arithmetic("fmul"))
