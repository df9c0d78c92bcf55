"""What the features are: a table's columns or composition. Reads any batch as records of them."""

import re
from dataclasses import dataclass, field
from typing import Self, TypeAlias

import numpy as np

from dnaclass.errors import DnaclassError, clipped, counted, some
from dnaclass.io.batch import Batch, SequenceBatch
from dnaclass.io.numbers import integer_texts, parse_numbers
from dnaclass.io.records import UNKNOWN_LENGTH, Records
from dnaclass.io.stored import State, Stored
from dnaclass.io.table import TableBatch
from dnaclass.io.table_layout import Layout
from dnaclass.kmers.composition import Composition
from dnaclass.labels.tables import rank_columns
from dnaclass.runtime.arrays import Flags, Floats
from dnaclass.settings import MAX_DENSE_K, TrainOptions

_MOST_LEVELS = 1_000
_CHECK = "Check --columns."


@dataclass
class Columns(Stored, tag="columns", keys="names levels"):
    """A factor gives R's treatment dummies: one feature for each level but the first."""

    names: list[str]
    # If any column is a factor: every column's levels, which are none for numbers.
    levels: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        return cls(state["names"], state.get("levels", {}))

    def __str__(self) -> str:
        return f"columns {some(self.names, 8)}"

    def measure(self, records: Records) -> Floats:
        return records.values

    def distinct(self) -> Flags:
        return np.ones(len(self.names), np.bool_)


Space: TypeAlias = Composition | Columns


def read_records(batch: Batch, space: Space, id_column: str | None) -> Records:
    table = batch.table
    if table is not None and (isinstance(batch, TableBatch) or isinstance(space, Columns)):
        return _table_records(table, space, id_column)
    assert isinstance(batch, SequenceBatch)
    if isinstance(space, Columns):
        raise DnaclassError(
            f"{batch.source} holds sequences, but the features are a table's {space}. "
            "Give a table with those columns."
        )
    records = Records.of_batch(batch)
    records.ids = batch.identifiers(id_column)
    return records


def refuse_several_sequences(layout: Layout) -> None:
    if len(layout.sequence_columns) > 1:
        names = some(layout.names[column] for column in layout.sequence_columns)
        raise DnaclassError(
            f"{layout.source} has several columns of sequences: {names}. Choose one with "
            "--sequence-column."
        )


def _feature_columns(layout: Layout, space: Space, id_column: str | None) -> list[int]:
    remedy = "Give a table with the columns that the model was trained on"
    if isinstance(space, Composition):
        if layout.find(*space.names[:1]) is None:
            refuse_several_sequences(layout)
        remedy = (
            "Give sequences (in a table, see --sequence-column), a table from `dnaclass features` "
            "with the same -k, or another -m"
        )
    if (levels := getattr(space, "levels", None)) or layout.has_header:
        return layout.require(list(levels or space.names), remedy + ".", by_number=False)
    texts = {*layout.text_columns(), ""}
    taken = {*layout.sequence_columns, layout.id_column(id_column) if id_column else None}
    numeric = [i for i, name in enumerate(layout.names) if name not in texts and i not in taken]
    for columns in (numeric, [i for i in numeric if i not in layout.numbering_columns]):
        if len(columns) == len(space.names):
            return columns
    if all(re.fullmatch(r"V\d+", name) for name in space.names):  # trained with no header too
        return layout.require(space.names, remedy + ".", by_number=False)
    raise DnaclassError(
        f"{layout.source} has no header, and {counted(len(numeric), 'column')} of numbers where "
        f"the model has {len(space.names)} ({some(space.names)}). Add a row that names the columns."
    )


def with_factors(names: list[str], factors: list[str], tables: list[TableBatch]) -> Columns:
    levels: dict[str, list[str]] = {name: [] for name in names}
    for name in factors:
        found = (table.labels(table.layout.require([name], _CHECK)[0]) for table in tables)
        cells = {texts[place].strip() for texts, places in found for place in np.unique(places)}
        levels[name] = own = sorted(sorted(cells - {""}), key=str.casefold)
        if not 1 < len(own) < min(sum(map(len, tables)), _MOST_LEVELS):
            count = counted(len(own), "level")
            raise DnaclassError(f"{name} is no factor, with {count} ({some(own, 3)}). {_CHECK}")
    dummies = ([f"{name}[{level}]" for level in own[1:]] or [name] for name, own in levels.items())
    return Columns([name for own in dummies for name in own], levels)


def _dummies(batch: TableBatch, column: int, levels: list[str]) -> Floats:
    texts, places = batch.labels(column)
    code_of = {level: code for code, level in enumerate([*levels, ""])}
    codes = np.array([code_of.get(text.strip(), -1) for text in texts], np.int64)[places]
    if len(new := np.flatnonzero(codes < 0)):
        raise DnaclassError(
            f"{batch.place(new[0])}: {clipped(texts[places[new[0]]])!r} is a new level of "
            f"{batch.layout.names[column]}. The model knows {some(levels, 12)}."
        )
    return np.where(codes[:, None] == len(levels), np.nan, codes[:, None] == range(1, len(levels)))


def _table_records(batch: TableBatch, space: Space, id_column: str | None) -> Records:
    layout = batch.layout
    columns = _feature_columns(layout, space, id_column)
    is_feature = not id_column and layout.id_column(None) in columns
    length = layout.find("length")
    lengths = np.full(len(batch), UNKNOWN_LENGTH)
    if length is not None:
        stated = parse_numbers(batch.text(length), ".")
        is_count = (stated >= 0) & (stated < 2**53) & (stated == np.floor(stated))
        lengths[is_count] = stated[is_count]
    levels = dict(zip(columns, getattr(space, "levels", {}).values(), strict=False))
    mark = layout.decimal_mark([i for i in columns if not levels.get(i)])
    parts = (_dummies(batch, i, of) if of else batch.values([i], mark) for i, of in levels.items())
    return Records(
        ids=integer_texts(batch.numbers) if is_feature else batch.identifiers(id_column),
        lengths=lengths,
        values=np.hstack([*parts]) if levels else batch.values(columns, mark),
    )


def choose_features(batch: Batch, options: TrainOptions) -> tuple[Space, list[str]]:
    """The features, and what the summary should say of the choice."""
    strand = options.strand or "forward"
    ks = [] if options.is_sparse else [k for k in options.ks if k <= MAX_DENSE_K]
    if batch.table is None:
        if options.column_names:
            raise DnaclassError(
                "--columns names the columns of a table, but the input is sequences."
            )
        return Composition(ks, strand), []
    layout = batch.table.layout
    named_id = layout.id_column(options.id_column) if options.id_column else None
    if set(layout.sequence_columns) - {named_id} and not options.column_names:
        refuse_several_sequences(layout)
        return Composition(ks, strand), _sequence_remarks(layout, options)
    if options.auto or options.is_sparse or options.fragment or "bayes" in options.methods:
        raise DnaclassError(
            f"{layout.source} is a table of numbers, but --auto, --fragment, --gapped, "
            f"--positional, bayes and -k above {MAX_DENSE_K} need sequences."
        )
    names = _feature_names(layout, options)
    space = Composition(ks, strand) if ks else Composition.with_names(names, strand)
    if space is None and options.strand == "both":
        raise DnaclassError(
            f"--strand needs sequences or their feature table, not {layout.source}."
        )
    return space or Columns(names), _table_remarks(layout, options, names, space is None)


def _reserved(layout: Layout, options: TrainOptions) -> set[int | None]:
    """The columns that are never features."""
    named_id = layout.id_column(options.id_column) if options.id_column else None
    label = options.label_column  # which, with --labels, may be in that table alone
    is_elsewhere = options.labels is not None and layout.find(label or "") is None
    return {named_id, layout.find("id"), layout.label_column(None if is_elsewhere else label)}


def _spare_columns(layout: Layout, options: TrainOptions) -> list[int]:
    """The columns with no other job."""
    taken = _reserved(layout, options) | {*layout.numbering_columns, *layout.sequence_columns}
    taken |= {layout.find("length"), 0 if layout.has_row_names else None}
    return [i for i in range(len(layout.names)) if i not in taken and layout.is_used(i)]


def _feature_names(layout: Layout, options: TrainOptions) -> list[str]:
    if options.column_names:
        columns = layout.require(options.column_names, _CHECK)
        if _reserved(layout, options) & set(columns):
            raise DnaclassError("--columns names the ID or the label, which are never features.")
    else:
        texts = set(layout.text_columns())
        columns = [i for i in _spare_columns(layout, options) if layout.names[i] not in texts]
    names = list(dict.fromkeys(layout.names[column] for column in columns))
    if "" in names:
        raise DnaclassError(f"{layout.source}: features need columns with names in the header row.")
    if not names:
        raise DnaclassError(
            f"{layout.source}: none of the columns ({some(layout.names, 12)}) holds measurements "
            "or DNA; IDs, row numbers and text are no features. Name the features with --columns, "
            "or the sequences with --sequence-column."
        )
    return names


def _sequence_remarks(layout: Layout, options: TrainOptions) -> list[str]:
    [column] = layout.sequence_columns
    remarks = [f"Sequences from the column {layout.names[column] or column + 1}."]
    ranks = {} if options.label_column else rank_columns(layout)
    spare = (i for i in _spare_columns(layout, options) if i not in ranks.values())
    if unused := [layout.names[i] for i in spare]:
        remarks.append(f"Columns that are not used: {some(unused, 12)}.")
    return remarks


def _table_remarks(
    layout: Layout, options: TrainOptions, features: list[str], is_measured: bool
) -> list[str]:
    names, remarks = layout.names, []
    if not layout.has_header:
        remarks.append(f"There is no header, so the columns are called V1 to V{len(names)}.")
    for column in set(layout.numbering_columns) - _reserved(layout, options):
        if names[column] and names[column] not in features:
            role = "the ID" if column == layout.id_column(options.id_column) else "skipped"
            remarks.append(
                f"The column {names[column]} numbers the rows, so it is {role} and no feature, "
                "unless --columns names it."
            )
    if not options.column_names:
        spare = (names[column] for column in _spare_columns(layout, options))
        if skipped := [name for name in spare if name not in features]:
            remarks.append(f"Skipped as text, and so no feature: {some(skipped, 12)}.")
    # In a table of measurements, a column called length was probably meant as a feature.
    lengths = [name for name in names if name.casefold() == "length" and name not in features]
    return remarks + [
        f"The column {name} is no feature; rename it to make it one."
        for name in lengths
        if is_measured
    ]
