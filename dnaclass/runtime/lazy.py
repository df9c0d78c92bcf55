"""Put off work that most runs never need, so that a command starts quickly."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, AnyStr, Generic, TypeVar, cast, dataclass_transform

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """Python 3.11's cached_property takes one lock for all instances, which would stall threads."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, _: object = None) -> Value:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


Instance = TypeVar("Instance")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def bundle(cls: type[Instance]) -> type[Instance]:
    """Without == and repr, which arrays make useless and every start would have to compile."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass would work out a signature for it
    return dataclass(cls, eq=False, repr=False)


class _Uncompiled:
    def __init__(self, pattern: Any, flags: int) -> None:
        self._arguments = pattern, flags

    def __getattr__(self, name: str) -> Any:
        # Kept, so that later uses cost what a compiled pattern's do.
        found = self.__dict__[name] = getattr(re.compile(*self._arguments), name)
        return found


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Call its methods: the functions of `re` do not take it."""
    return cast(re.Pattern[AnyStr], _Uncompiled(pattern, flags))
