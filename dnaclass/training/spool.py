"""Labelled records, and a temporary file that lets training read them more than once."""

import contextlib
import copy
import tempfile
from collections.abc import Iterator

import numpy as np

from dnaclass.features.examples import Examples
from dnaclass.features.records import Records
from dnaclass.formats.outputs import writing
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array

_BYTES_IN_MEMORY = 16 << 20


class Spool:
    """Batches of examples in memory while they are few, and on disk after that."""

    def __init__(self) -> None:
        self._open()

    def _open(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._layouts: list[list[tuple[np.dtype[np.generic], tuple[int, ...]]]] = []

    def close(self) -> None:
        self._file.close()

    def emptied(self) -> Iterator[Examples]:
        """Take out the batches so far. Others may be appended meanwhile."""
        with contextlib.closing(copy.copy(self)) as former:
            self._open()
            yield from former

    def append(self, examples: Examples) -> None:
        records = examples.records
        arrays = [*examples.arrays(), records.lengths, records.values]
        for texts in (records.ids, records.sequences):
            arrays += [] if texts is None else [texts.joined(), texts.sizes]
        self._layouts.append([(array.dtype, array.shape) for array in arrays])
        with writing(f"a temporary file in {tempfile.tempdir} (TMPDIR names another folder)"):
            for array in arrays:
                self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()

    def __iter__(self) -> Iterator[Examples]:
        self._file.seek(0)
        for layout in self._layouts:
            arrays: list[Array] = [np.empty(shape, dtype) for dtype, shape in layout]
            for array in arrays:
                self._file.readinto(array.data)
            labels, keys, places, folds, lengths, values, *texts = arrays
            ids, *sequences = map(Texts.back_to_back, texts[::2], texts[1::2])
            yield Examples(Records(ids, lengths, values, *sequences), labels, keys, places, folds)
