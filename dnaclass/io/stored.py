"""Objects that a model file can hold. Tags and keys are the format; Python's names are not."""

import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from dnaclass.runtime.arrays import Array, Ints
from dnaclass.runtime.threads import ordered_map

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


class Paged:
    """A large array whose blocks are read from the model's file, and checked, when first needed.

    So a few queries start at once, and neither damage nor a file that is replaced can go unseen.
    """

    BLOCK_BYTES = 1 << 14
    _BLOCKS_AT_ONCE = 512

    def __init__(self, array: Array, read: Callable[[int, int], None] | None = None) -> None:
        """`read(first, stop)` fills those blocks of `array`. Without it, they are all there."""
        self.array, self._read, self._lock = array, read, threading.Lock()
        self._is_missing = np.ones(-(-array.nbytes // self.BLOCK_BYTES) if read else 0, np.bool_)
        self.is_whole = not read

    def need(self, rows: Ints) -> Array:
        """The array, with at least these rows. A row must not span two blocks."""
        if self.is_whole:
            return self.array
        wanted = np.bincount(rows * self.array.strides[0] // self.BLOCK_BYTES) > 0
        with self._lock:
            blocks = np.flatnonzero(wanted & self._is_missing[: len(wanted)])
            # Reading on in order is several times quicker than reading here and there.
            if 4 * (len(blocks) + np.count_nonzero(~self._is_missing)) <= len(self._is_missing):
                for block in blocks.tolist():
                    self._fill(block, block + 1)
                return self.array
        return self.whole()

    def whole(self) -> Array:
        with self._lock:
            starts = range(0, len(self._is_missing) * (not self.is_whole), self._BLOCKS_AT_ONCE)
            list(ordered_map(lambda at: self._fill(at, at + self._BLOCKS_AT_ONCE), starts, None))
            self.is_whole = True
        return self.array

    def _fill(self, first: int, stop: int) -> None:
        assert self._read
        self._read(first, min(stop, len(self._is_missing)))
        self._is_missing[first:stop] = False
