"""A temporary copy of the whole records, which lets training read them more than once."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from dnaclass.features.examples import Examples
from dnaclass.features.records import Records
from dnaclass.formats.outputs import writing
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array

_BYTES_IN_MEMORY = 16 << 20


class Spool:
    """The first batches stay in memory, and the rest go to disk. Threads may each iterate."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._bytes = 0
        # Each batch's input, and its arrays or else their types, shapes and places in the file.
        self._batches: list[tuple[int, list[Array | tuple[str, tuple[int, ...], int]]]] = []

    def close(self) -> None:
        if self._file:
            self._file.close()

    def append(self, source: int, examples: Examples) -> None:
        records = examples.records
        arrays = [*examples.arrays(), records.lengths, records.values]
        for texts in (records.ids, records.sequences):
            arrays += [] if texts is None else [texts.joined(), texts.sizes]
        self._bytes += sum(array.nbytes for array in arrays)
        is_held = self._bytes <= _BYTES_IN_MEMORY
        self._batches.append((source, [a if is_held else self._written(a) for a in arrays]))

    def _written(self, array: Array) -> tuple[str, tuple[int, ...], int]:
        import tempfile  # only large inputs pay for it

        folder = tempfile.tempdir or os.environ.get("TMPDIR", "/tmp")
        with writing(f"a temporary file in {folder} (TMPDIR names another folder)"):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            start, rest = self._file.tell(), np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        return array.dtype.str, array.shape, start

    def _read(self, dtype: str, shape: tuple[int, ...], start: int) -> Array:
        assert self._file
        array = np.empty(shape, dtype)
        rest = array.reshape(-1).view(np.uint8)
        while len(rest):
            size = os.preadv(self._file.fileno(), [rest.data], start)
            rest, start = rest[size:], start + size
        return array

    def __iter__(self) -> Iterator[tuple[int, Examples]]:
        for source, parts in self._batches:
            arrays = (self._read(*part) if isinstance(part, tuple) else part for part in parts)
            labels, keys, places, folds, lengths, values, *texts = arrays
            ids, *sequences = map(Texts.back_to_back, texts[::2], texts[1::2])
            records = Records(ids, lengths, values, *sequences)
            yield source, Examples(records, labels, keys, places, folds)
