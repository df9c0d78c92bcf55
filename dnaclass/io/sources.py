"""Turn what Python callers pass (paths, strings, records, tables) into sources."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import count, groupby
from numbers import Number
from typing import Any, Protocol, TypeAlias

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.io import frames
from dnaclass.io.batch import SequenceBatch
from dnaclass.io.cells import names_sequences
from dnaclass.io.folders import expand_folders
from dnaclass.io.frames import Frame, cell_text, index_of, unwritten
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts, encode
from dnaclass.runtime.lazy import regex

IN_MEMORY = "the given sequences"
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
    """What a table leaves unclear. The fields are the command line's options."""

    sequence_column: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None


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
        return [Source(frames.IN_MEMORY, label, batches=batches)]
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
    whole = SequenceBatch(IN_MEMORY, ".fasta", numbers, unwritten(len(ids)), names, names, letters)
    starts = range(0, len(ids), _RECORDS_AT_ONCE)
    return Source(IN_MEMORY, label, batches=[whole[i : i + _RECORDS_AT_ONCE] for i in starts])


def _is_single(item: Any) -> bool:
    return isinstance(item, str | bytes) or hasattr(item, "seq") or hasattr(item, "transcribe")


def _are_sequences(items: list[Any]) -> bool:
    """Whether each is one sequence, or stands for a missing one."""
    return all(
        (not _is_file(item) and item[:1] != ">") if isinstance(item, str) else _is_letters(item)
        for item in items
    )


def _is_letters(item: Any) -> bool:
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
