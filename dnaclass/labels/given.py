"""What a source of labels is, and those that an option, an argument or a column gives."""

import enum
import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, UsageError, counted, some
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.contest import contest_label, is_numbered_contest_set
from dnaclass.io.outputs import file_stem
from dnaclass.io.sources import cell_text, index_of
from dnaclass.io.stream import Source
from dnaclass.io.texts import Texts, byte_set
from dnaclass.labels.tables import (
    LABEL_NAMES,
    beside,
    lineages_in,
    rank_columns,
    read_id_table,
    taxon_column,
)
from dnaclass.runtime.arrays import Ints
from dnaclass.runtime.lazy import bundle, lazy, regex
from dnaclass.taxonomy.lineages import label_key

_MAY_HOLD_LABELS = byte_set(b"=|; \t")


@bundle
class Unlabelled:
    """A batch that waits for its labels."""

    source: Source
    batch: Batch
    ids: Texts

    @property
    def headers(self) -> Texts:
        batch = self.batch
        return (
            batch.headers if isinstance(batch, SequenceBatch) and batch.table is None else self.ids
        )

    @lazy
    def distinct_headers(self) -> tuple[list[str], Ints]:
        """Headers that differ only in a plain ID say the same, so one of them stands for all."""
        every = self.headers
        starts, telling = self.ids.ends.copy(), self.ids.holding(_MAY_HOLD_LABELS)
        starts[telling] = every.starts[telling]
        firsts, places = Texts(every.data, starts, every.ends).distinct()
        return every[firsts].strings(), places


@bundle
class Found:
    """Record i has the label texts[places[i]], which is "" if it has none."""

    where: str  # for the summary and for messages
    texts: list[str]
    places: Ints

    @classmethod
    def for_each(cls, where: str, texts: list[str]) -> "Found":
        return cls(where, texts, np.arange(len(texts)))

    @classmethod
    def for_all(cls, where: str, text: str, records: Unlabelled) -> "Found":
        return cls(where, [text], np.zeros(len(records.ids), np.int64))


class Basis(enum.Enum):
    """Whose word the labels are, from the strongest down."""

    USER = enum.auto()  # an option or an argument
    RECORDS = enum.auto()  # the records carry them
    FOLDER = enum.auto()  # these two hold only if no input has labels of another basis
    FILE_NAME = enum.auto()


class LabelSource:
    """Sources are tried in order for each batch, and the first that applies gives its labels."""

    basis = Basis.USER
    leaves_out = False  # whether a record with no label is meant to have none
    advice = ""  # for when a record has no label

    def read(self, records: Unlabelled) -> Found | None:
        """None if the source does not apply."""
        raise NotImplementedError

    def known_labels(self) -> list[str]:
        """Those that are known before any record is read."""
        return []

    def finish(self) -> list[str]:
        """Refuse what proved wrong over the whole input. Returns remarks for the summary."""
        return []


CONTEST_NUMBERS = "the contest's numbering (1-10 are A, 11-20 are B; the rest are left out)"
_ASSEMBLY = regex(r"(?:RS_|GB_)?(GC[AF]_(\d{9})(?:\.\d+)?)")
_BARE_NA = " An NA without quotes is no label."


class LabelsById(LabelSource):
    advice = _BARE_NA

    def __init__(self, name: str, where: str, labels: dict[str, str], columns: str = "") -> None:
        self._name, self._where, self._labels, self._columns = name, where, labels, columns
        self._spare = set(labels)
        self._records = 0
        self._first_ids: list[str] = []
        self._file_ids: dict[str, str | None] = {}  # by input; None where its records have rows

    @classmethod
    def of_table(cls, source: Source, column: str | None) -> "LabelsById":
        table = read_id_table(source, (column,) if column else LABEL_NAMES, label_key)
        return cls(source.name, f"the table {source.name}", table.values, table.columns)

    @classmethod
    def of_mapping(cls, labels: Mapping[Any, Any]) -> "LabelsById":
        texts = {str(name): cell_text(label) for name, label in labels.items()}
        return cls("the labels", "the given labels, by ID", texts)

    def known_labels(self) -> list[str]:
        return list(self._labels.values())

    def read(self, records: Unlabelled) -> Found | None:
        ids = records.ids.strings()
        self._records += len(ids)
        self._first_ids = self._first_ids or ids[:4]
        if ";size=" in ids[0] and ids[0] not in self._labels:
            ids = [name.partition(";size=")[0] for name in ids]
        source, has_rows = records.source, not self._labels.keys().isdisjoint(ids)
        if source.name not in self._file_ids:
            self._file_ids[source.name] = None if has_rows else self._id_of_file(source.path)
        if file_id := self._file_ids[source.name]:
            if has_rows:
                raise DnaclassError(
                    f"{self._name} labels both {source.name} and records in it. Keep one kind."
                )
            self._spare.discard(file_id)
            return Found.for_all(self._where, self._labels[file_id], records)
        self._spare.difference_update(ids)
        return Found.for_each(self._where, [self._labels.get(name, "") for name in ids])

    def _id_of_file(self, path: str) -> str | None:
        paths = [path, os.path.normpath(path), os.path.abspath(path)]
        names = [*paths, os.path.basename(path), file_stem(path)]
        for accession in _ASSEMBLY.findall(path)[-1:]:
            names += [self._assemblies.get(key, "") for key in accession]
        return next((name for name in names if name in self._labels), None)

    @lazy
    def _assemblies(self) -> dict[str, str]:
        """IDs by accession, and by the number that its versions in GenBank and RefSeq share."""
        found = filter(None, map(_ASSEMBLY.fullmatch, self._labels))
        return {key: match[0] for match in found for key in match.groups()}

    def finish(self) -> list[str]:
        if len(self._spare) == len(self._labels):
            raise DnaclassError(
                f"none of the {len(self._labels):,} IDs in {self._name} ({some(self._labels, 3)}) "
                f"is among those of the {counted(self._records, 'record')} "
                f"({some(self._first_ids, 3)}). An ID is a header's first word, or a file's name."
            )
        remarks = [f"Read {self._columns} of {self._name}."] * bool(self._columns)
        if self._spare:
            spare = some((name for name in self._labels if name in self._spare), 3)
            count = counted(len(self._spare), "spare label")
            remarks.append(f"{count} in {self._name} matched no record: {spare}.")
        return remarks


class LabelList(LabelSource):
    """One label for each record, in their order."""

    advice = " None and NaN are no labels."

    def __init__(self, labels: Iterable[Any]) -> None:
        self._labels = [cell_text(label) for label in labels]
        self._left = iter(self._labels)
        self._records = 0

    def known_labels(self) -> list[str]:
        return self._labels

    def read(self, records: Unlabelled) -> Found:
        count = len(records.ids)
        self._records += count
        given = list(islice(self._left, count))
        return Found.for_each("the list of labels", given + [""] * (count - len(given)))

    def finish(self) -> list[str]:
        if len(self._labels) != self._records:
            raise DnaclassError(
                f"there are {len(self._labels)} labels for {self._records} records."
            )
        return []


class IndexedLabels(LabelsById):
    """A Series, where its index holds the records' IDs: their order may be another."""

    _applies: bool | None = None

    def read(self, records: Unlabelled) -> Found | None:
        if self._applies is None:
            self._applies = any(name in self._labels for name in records.ids.strings())
        return super().read(records) if self._applies else None


def given_labels(labels: Any, column: str | None, inputs: Sequence[Source]) -> list[LabelSource]:
    """The sources for the option `labels`, if it is given."""
    if labels is None:
        return []
    if isinstance(labels, str | os.PathLike):
        return [LabelsById.of_table(beside(inputs, labels), column)]
    if isinstance(labels, Mapping):
        return [LabelsById.of_mapping(labels)]
    if isinstance(labels, Set) or not isinstance(labels, Iterable):
        raise UsageError(
            "labels takes a table's path, a mapping, or a label for each record in order."
        )
    return _listed_labels(labels)


def _listed_labels(labels: Any) -> list[LabelSource]:
    ids = index_of(labels)
    has_ids = ids and len(set(ids)) == len(ids) and labels.index.dtype.kind == "O"
    if getattr(labels, "ndim", 1) != 1:
        if labels.shape[1:] != (1,):
            raise UsageError(f"labels must be one column, not of the shape {labels.shape}.")
        labels = np.asarray(labels).ravel()
    in_order = LabelList(labels)
    by_id = (
        [IndexedLabels.of_mapping(dict(zip(ids, labels, strict=True)))] if ids and has_ids else []
    )
    return [*by_id, in_order]


def matches(pattern: re.Pattern[str], headers: list[str]) -> list[str]:
    """The first group that took part in the match, else the whole match; "" where none."""
    if pattern.groups > 1:
        found = map(pattern.search, headers)
        return [next(filter(None, match.groups()), "") if match else "" for match in found]
    return [(m[pattern.groups] or "") if m else "" for m in map(pattern.search, headers)]


class Pattern(LabelSource):
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)

    def read(self, records: Unlabelled) -> Found:
        return Found.for_each("--label-regex", matches(self._pattern, records.headers.strings()))


class Column(LabelSource):
    """A column of the input itself or, beside sequences, a column for each rank."""

    basis = Basis.RECORDS
    advice = _BARE_NA

    def __init__(self, chosen: str | None, usual: str) -> None:
        self._chosen, self._usual = chosen, usual

    def read(self, records: Unlabelled) -> Found | None:
        table = records.batch.table
        if table is None:
            return None
        layout = table.layout
        is_named = self._chosen or (self._usual != "class" and self._usual in layout.names)
        may_hold_taxa = table is not records.batch and not is_named
        if may_hold_taxa and (ranks := rank_columns(layout)):
            names = ", ".join(layout.names[column] for column in ranks.values())
            return Found.for_each(f"the columns {names}", lineages_in(table, ranks))
        column = layout.label_column(self._chosen, self._usual)
        if may_hold_taxa:
            column = taxon_column(layout, column)
        if column is None:
            return None
        return Found(f"the column {layout.names[column]}", *table.labels(column))


class NamedInput(LabelSource):
    def read(self, records: Unlabelled) -> Found | None:
        label = records.source.label
        return Found.for_all("NAME=PATH", label, records) if label else None


class Folders(LabelSource):
    basis = Basis.FOLDER

    def __init__(self, by_taxid: bool) -> None:
        self._by_taxid = by_taxid

    def read(self, records: Unlabelled) -> Found | None:
        source = records.source
        if source.organism:
            return Found.for_all("the assembly report", source.organism[self._by_taxid], records)
        if source.folder_class == "":
            example = os.path.join(source.folder or "", "train")
            raise DnaclassError(
                f"{source.name} is in a folder that names a split of the data, not a class. Name "
                f"the folder that holds the classes, such as {example}."
            )
        name = source.folder_class
        return Found.for_all("the folder names", name, records) if name else None


class ContestNumbers(LabelSource):
    basis = Basis.RECORDS
    leaves_out = True

    def read(self, records: Unlabelled) -> Found | None:
        batch = records.batch
        if not (isinstance(batch, SequenceBatch) and is_numbered_contest_set(batch)):
            return None
        return Found.for_each(
            CONTEST_NUMBERS, [contest_label(name) for name in records.ids.strings()]
        )
