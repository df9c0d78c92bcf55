"""Objects that a model file can hold. Tags and keys are the format; Python's names are not."""

from dataclasses import fields
from typing import Any, ClassVar, Self, TypeAlias

State: TypeAlias = dict[str, Any]  # of JSON values, arrays and other stored objects

BY_TAG: dict[str, type["Stored"]] = {}


class Stored:
    """A dataclass names its tag, and a key for each of its fields in order:

        class Line(Stored, tag="line", keys="slope intercept")

    To change what is stored, raise `state_version` and let `restore` accept older states too.
    """

    tag: ClassVar[str]
    state_version: ClassVar[int] = 1
    _keys: ClassVar[list[str]]

    def __init_subclass__(cls, tag: str = "", keys: str = "") -> None:
        if tag:
            cls.tag, cls._keys, BY_TAG[tag] = tag, keys.split(), cls

    def state(self) -> State:
        values = (getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]
        return dict(zip(self._keys, values, strict=True))

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        """May raise anything if the state makes no sense."""
        return cls(*(state[key] for key in cls._keys))
