"""Features that are columns of a table, and reading any batch as records."""

import re
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dnaclass.errors import DnaclassError, counted, some
from dnaclass.features.composition import Composition
from dnaclass.features.records import UNKNOWN_LENGTH, Records
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.numbers import integer_texts, parse_numbers
from dnaclass.formats.stored import Stored
from dnaclass.formats.table import TableBatch
from dnaclass.formats.table_layout import Layout
from dnaclass.runtime.arrays import Flags, Floats


@dataclass
class Columns(Stored, tag="columns", keys="names"):
    names: list[str]

    def __str__(self) -> str:
        return f"columns {some(self.names, 8)}"

    def measure(self, records: Records) -> Floats:
        return records.values

    def distinct(self) -> Flags:
        return np.ones(len(self.names), np.bool_)


Space: TypeAlias = Composition | Columns


def read_records(batch: Batch, space: Space, id_column: str | None) -> Records:
    if batch.table is batch or (batch.table is not None and isinstance(space, Columns)):
        assert batch.table is not None
        return _table_records(batch.table, space, id_column)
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
    if layout.has_header:
        return layout.require(space.names, remedy + ".", by_number=False)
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
    return Records(
        ids=integer_texts(batch.numbers) if is_feature else batch.identifiers(id_column),
        lengths=lengths,
        values=batch.values(columns, layout.decimal_mark(columns)),
    )
