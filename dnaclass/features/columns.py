"""Features that are columns of a table, and reading any batch as records."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dnaclass.errors import DnaclassError, some
from dnaclass.features.composition import Composition
from dnaclass.features.records import UNKNOWN_LENGTH, Records
from dnaclass.formats.batch import Batch, SequenceBatch
from dnaclass.formats.numbers import parse_numbers
from dnaclass.formats.stored import Stored
from dnaclass.formats.table import TableBatch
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
    if isinstance(batch, TableBatch):
        return _table_records(batch, space, id_column)
    assert isinstance(batch, SequenceBatch)
    if isinstance(space, Columns):
        raise DnaclassError(
            f"{batch.source} holds sequences, but the features are a table's {space}. "
            "Give a table with those columns."
        )
    return Records.of_batch(batch)


def _table_records(batch: TableBatch, space: Space, id_column: str | None) -> Records:
    layout = batch.layout
    remedy = "Give a table with the columns that the model was trained on"
    if isinstance(space, Composition):
        remedy = "Give sequences, a table from `dnaclass features` with the same -k, or another -m"
    columns = layout.require(space.names, remedy + ".")
    length = layout.find("length")
    lengths = np.full(len(batch), UNKNOWN_LENGTH)
    if length is not None:
        stated = parse_numbers(batch.text(length), ".")
        is_count = (stated >= 0) & (stated < 2**53) & (stated == np.floor(stated))
        lengths[is_count] = stated[is_count]
    return Records(
        ids=batch.identifiers(id_column),
        lengths=lengths,
        values=batch.values(columns, layout.decimal_mark(columns)),
    )
