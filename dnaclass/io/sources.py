"""Turn what Python callers pass (paths, strings, records, tables) into sources."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby
from numbers import Number
from typing import Any, Protocol, TypeAlias

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.cells import names_sequences
from dnaclass.io.folders import expand_folders
from dnaclass.io.stream import Source
from dnaclass.io.table import LARGEST_VALUE, SequenceRows, TableBatch
from dnaclass.io.table_layout import Layout
from dnaclass.io.texts import Texts, decode, encode
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices
from dnaclass.runtime.lazy import bundle, regex

IN_MEMORY, GIVEN_TABLE = "the given sequences", "the given table"
_SAMPLE_ROWS, _SAMPLE_CELLS, _SAMPLE_LETTERS = 200, 100_000, 1000
_FILE_NAME = regex(r"[^\n]*(/|\.[A-Za-z]\w{0,7}$)")
_NUCLEOTIDES = regex(r"[-\sACGTUNRYSWKMBDHV]*", re.IGNORECASE)
_SHORT = 40
_RECORDS_AT_ONCE = 1 << 13


class Record(Protocol):
    """What is used of Biopython's SeqRecord."""

    id: Any
    description: str

    @property
    def seq(self) -> Any: ...


class ArrayLike(Protocol):
    """An array, a Series or a DataFrame."""

    @property
    def shape(self) -> Any: ...


Input: TypeAlias = str | os.PathLike[str] | Record | Source | ArrayLike
Inputs: TypeAlias = Input | Iterable[Any] | Mapping[Any, Any]


@dataclass(kw_only=True)
class ReadOptions:
    """What an input leaves unclear. The fields are the command line's options."""

    sequence_column: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    genome: str | os.PathLike[str] | None = None


def as_sources(
    inputs: Inputs, reading: ReadOptions | None = None, keys_are_ids: bool = False
) -> list[Source]:
    """A mapping names its inputs, as NAME=PATH does. Sequences with no ID are numbered from 1.

    With `keys_are_ids`, a mapping of single sequences is one input and names no class.
    """
    if inputs is None:
        raise UsageError("the input is None. Give a path, sequences or a table.")
    reading = reading or ReadOptions()
    given: dict[str, Any] = {k: str(v) for k, v in vars(reading).items() if v is not None}
    sources = _sources(inputs, None, reading, keys_are_ids)
    return expand_folders([replace(source, **given) for source in sources])


def _sources(
    inputs: Any, label: str | None, reading: ReadOptions, keys_are_ids: bool
) -> list[Source]:
    if _is_table(inputs):
        batches = Frame.of(inputs).batches(reading.sequence_column)
        return [Source(GIVEN_TABLE, label, batches=batches)]
    if isinstance(inputs, Mapping):
        return _of_mapping(inputs, label, reading, keys_are_ids)
    items = list(inputs) if isinstance(inputs, Iterable) and not _is_single(inputs) else [inputs]
    if (ids := index_of(inputs) if hasattr(inputs, "iloc") else None) and _are_sequences(items):
        return [named_sequences(ids, items, label)]
    sources, numbers = [], count(1)
    for kind, run in groupby(items, _kind):
        if kind == "file":
            sources += [i if isinstance(i, Source) else Source(os.fspath(i), label) for i in run]
        elif kind == "table":
            sources += [s for table in run for s in _sources(table, label, reading, keys_are_ids)]
        else:
            fasta = "".join(map(_as_fasta, run, numbers))
            sources.append(Source(IN_MEMORY, label, encode(fasta)))
    return sources


def _of_mapping(
    inputs: Mapping[Any, Any], label: str | None, reading: ReadOptions, keys_are_ids: bool
) -> list[Source]:
    keys, values = [cell_text(key) for key in inputs], list(inputs.values())
    if all(getattr(value, "id", None) == key for key, value in zip(keys, values, strict=True)):
        return _sources(values, label, reading, keys_are_ids)  # as from SeqIO.to_dict
    if (keys_are_ids or label is not None) and _are_sequences(values):
        return [named_sequences(keys, values, label)]
    if "" in keys:
        raise UsageError("None, NaN and empty text cannot name a class or an input.")
    sources = []
    for key, value in zip(keys, values, strict=True):
        if _are_sequences([value]) and not hasattr(value, "seq"):
            sources.append(named_sequences([key], [value], label or key))
        else:
            sources += _sources(value, label or key, reading, keys_are_ids)
    return sources


def named_sequences(ids: list[str], sequences: list[Any], label: str | None = None) -> Source:
    """No FASTA is made of them, so an ID may hold spaces, and no sequence is taken for a path."""
    names = Texts.of(ids)
    letters = Texts.of(cell_text(getattr(each, "seq", each)) for each in sequences)
    numbers = np.arange(1, len(ids) + 1)
    whole = SequenceBatch(IN_MEMORY, ".fasta", numbers, _unwritten(len(ids)), names, names, letters)
    starts = range(0, len(ids), _RECORDS_AT_ONCE)
    return Source(IN_MEMORY, label, batches=[whole[i : i + _RECORDS_AT_ONCE] for i in starts])


def _is_single(item: Any) -> bool:
    return isinstance(item, str | bytes) or hasattr(item, "seq") or hasattr(item, "transcribe")


def _are_sequences(items: list[Any]) -> bool:
    """Whether each is one sequence, or stands for a missing one."""
    return all(map(_is_letters, items))


def _is_letters(item: Any) -> bool:
    if isinstance(item, str):
        return not _is_file(item) and item[:1] != ">"
    return not _is_table(item) and (_is_single(item) or _is_missing(item))


def _is_missing(item: Any) -> bool:
    return not isinstance(item, Iterable) and not cell_text(item)


def _is_table(inputs: Any) -> bool:
    if isinstance(inputs, Mapping):  # columns, as `features_of` gives them
        names = {str(name).casefold() for name in inputs}
        is_labelled = any(map(names_sequences, names)) and names & {"class", "label", "id"}
        are_lists = all(hasattr(v, "__len__") and not _is_single(v) for v in inputs.values())
        return are_lists and bool(is_labelled or any(map(_are_numbers, inputs.values())))
    if isinstance(inputs, list | tuple):
        is_row = bool(inputs) and isinstance(inputs[0], list | tuple | np.ndarray)
        return _are_numbers(inputs) or (is_row and _are_numbers(inputs[0]))
    if isinstance(inputs, np.ndarray):
        return inputs.ndim != 1 or _are_numbers(inputs)
    return hasattr(inputs, "columns")


def _are_numbers(cells: Any) -> bool:
    if _is_single(cells) or getattr(cells, "ndim", 1) != 1 or isinstance(cells, Mapping):
        return False
    return isinstance(next(filter(cell_text, cells), None), Number)


def _kind(item: Any) -> str:
    if isinstance(item, str):
        return "file" if _is_file(item) else "sequence"
    if isinstance(item, os.PathLike | Source):
        return "file"
    return "table" if hasattr(item, "columns") or getattr(item, "ndim", 0) == 2 else "sequence"


def _is_file(text: str) -> bool:
    if len(text) < _SHORT and text[:1] != ">":
        return text == "-" or os.path.exists(text) or not _NUCLEOTIDES.fullmatch(text)
    if text.isalpha() or text[0] == ">":
        return False
    return bool(_FILE_NAME.match(text)) or os.path.isdir(text)


def _as_fasta(item: Any, number: int) -> str:
    if isinstance(item, str | bytes):
        text = cell_text(item)
        return f"{text}\n" if text[:1] == ">" else f">{number}\n{text}\n"
    if hasattr(item, "seq"):
        words = item.description.split()
        header = " ".join(words if words[:1] == [item.id] else [str(item.id), *words])
        return f">{header.removesuffix(' <unknown description>')}\n{item.seq}\n"
    if hasattr(item, "transcribe") or _is_missing(item):  # the former is a Bio.Seq.Seq
        return f">{number}\n{cell_text(item)}\n"
    raise UsageError(
        f"expected a path, a sequence, a SeqRecord or a table, not {type(item).__name__}."
    )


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


def _unwritten(count: int) -> Texts:
    """The raw text of records that were never in a file."""
    return Texts.back_to_back(np.empty(0, np.uint8), np.zeros(count, np.int64))


@bundle
class FrameBatch(TableBatch):
    """Rows of a DataFrame or an array. Their numbers never pass through text."""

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
            GIVEN_TABLE, ".csv", numbers, _unwritten(len(numbers)), layout, numbers, columns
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
    return _FrameLayout(GIVEN_TABLE, ",", names, sample, 0, 0, int(has_header), b"")


class _FrameLayout(Layout):
    def decimal_mark(self, columns: list[int]) -> str:
        return "."
