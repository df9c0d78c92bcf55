"""DataFrames and arrays as batches of table rows. Their numbers never pass through text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.io.batch import Batch
from dnaclass.io.table import LARGEST_VALUE, SequenceRows, TableBatch
from dnaclass.io.table_layout import Layout
from dnaclass.io.texts import Texts, decode
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices
from dnaclass.runtime.lazy import bundle

IN_MEMORY = "the given table"
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_LETTERS = 200, 100_000, 1000


def cell_text(value: Any) -> str:
    """A Python object as text. None, NaN and pandas' NA have none."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return decode(value)
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    is_missing = value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")
    return "" if is_missing else str(value)


def index_of(series: Any) -> list[str] | None:
    """A pandas index, unless it is the default one."""
    index = getattr(series, "index", None)
    if index is None or callable(index) or np.array_equal(index, np.arange(len(index))):
        return None
    return [cell_text(name) for name in index.tolist()]


def unwritten(count: int) -> Texts:
    """The raw text of records that were never in a file."""
    return Texts.back_to_back(np.empty(0, np.uint8), np.zeros(count, np.int64))


@bundle
class FrameBatch(TableBatch):
    columns: Sequence[Array]  # of the whole table, in which `numbers` are the places

    def place(self, row: int) -> str:
        return f"{self.source}, row {self.numbers[row]}"

    def _texts(self, columns: list[int]) -> Texts:
        [column] = columns
        return self.text(column)

    def text(self, column: int) -> Texts:
        return Texts.of(map(cell_text, self.columns[column][self.numbers - 1].tolist()))

    def labels(self, column: int) -> tuple[list[str], Ints]:
        texts = self.text(column)
        firsts, places = texts.distinct()
        return texts[firsts].strings(), places

    def values(self, columns: list[int], decimal_mark: str) -> Floats:
        values, rows = np.empty((len(self), len(columns))), self.numbers - 1
        for place, column in enumerate(columns):
            is_numeric = self.columns[column].dtype.kind in "biuf"
            if is_numeric:
                values[:, place] = self.columns[column][rows]
            if not is_numeric or (np.abs(values[:, place]) > LARGEST_VALUE).any():
                values[:, place] = super().values([column], decimal_mark)[:, 0]  # or its error
        return values


@bundle
class Frame:
    names: list[str] | None  # None for columns that go by their places
    columns: list[Array]
    ids: list[str] | None = None

    @classmethod
    def of(cls, table: Any) -> "Frame":
        """From a DataFrame, a dict of columns, or rows of numbers."""
        if isinstance(table, np.ndarray | list | tuple):
            return cls(None, list(_rows_of(table).T))
        names = list(getattr(table, "columns", table))
        by_place = getattr(table, "iloc", None)
        columns = [
            table[name] if by_place is None else by_place[:, place]
            for place, name in enumerate(names)
        ]
        if len(set(map(len, columns))) > 1:
            raise UsageError("the table's columns differ in length.")
        has_names = names != list(range(len(names)))
        arrays = [_array_of(column) for column in columns]
        return cls([*map(str, names)] if has_names else None, arrays, index_of(table))

    def batches(self, sequence_column: str | None = None) -> list[Batch]:
        if not self.columns:
            raise UsageError("the table has no columns.")
        names = self.names or [f"V{place + 1}" for place in range(len(self.columns))]
        columns = self.columns
        if self.ids is not None:
            names, columns = ["", *names], [np.array(self.ids, object), *columns]
        layout = _layout(names, columns, has_header=self.names is not None)
        numbers = np.arange(1, len(columns[0]) + 1)
        whole = FrameBatch(
            IN_MEMORY, ".csv", numbers, unwritten(len(numbers)), layout, numbers, columns
        )
        batches = [whole[rows] for rows in row_slices(len(whole), len(columns))]
        found = layout.sequence_columns
        if sequence_column is not None:
            found[:] = layout.require([str(sequence_column)], "Check sequence_column.")
        return [SequenceRows.in_column(b, found[0]) if len(found) == 1 else b for b in batches]


def _array_of(column: Any) -> Array:
    """Lists of text stay objects: NumPy would pad each to the longest, and spell out NaN."""
    is_text = isinstance(column, list | tuple) and any(isinstance(cell, str) for cell in column)
    return np.asarray(column, object if is_text else None)


def _rows_of(table: Any) -> Array:
    if isinstance(table, np.ndarray):
        rows = np.asarray(table)
    elif len({len(row) if hasattr(row, "__len__") else -1 for row in table}) > 1:
        raise UsageError("the table's rows differ in length.")
    else:
        has_text = any(isinstance(cell, str) for cell in np.array(table[0], object).ravel())
        rows = np.array(table, object if has_text else None)
    if rows.ndim != 2:
        raise UsageError(
            f"an array of numbers needs the shape (records, features), not {rows.shape}. For one "
            "record, use reshape(1, -1); for one feature, reshape(-1, 1)."
        )
    return rows


def _layout(names: list[str], columns: Sequence[Array], has_header: bool) -> Layout:
    """The first rows as text, from which the columns' roles are told as they are in a file."""
    count = min(_SAMPLE_ROWS, max(10, _SAMPLE_CELLS // len(columns)))
    cells = [
        [
            cell_text(int(v) if isinstance(v, bool) else v)[:_SAMPLE_LETTERS]
            for v in c[:count].tolist()
        ]
        for c in columns
    ]
    sample = [list(row) for row in zip(*cells, strict=True)]
    return _FrameLayout(IN_MEMORY, ",", names, sample, 0, 0, int(has_header), b"")


class _FrameLayout(Layout):
    def decimal_mark(self, columns: list[int]) -> str:
        return "."
