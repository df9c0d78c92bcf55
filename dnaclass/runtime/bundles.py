"""Dataclasses that are quick to define."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

Instance = TypeVar("Instance")


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def bundle(cls: type[Instance]) -> type[Instance]:
    """Without == and repr, which arrays make useless and every start would have to compile."""
    cls.__doc__ = cls.__doc__ or cls.__name__  # or dataclass would work out a signature for it
    return dataclass(cls, eq=False, repr=False)
