"""Read the tables that give IDs a label or a group, and lists of IDs."""

import io
import logging
import os
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from dnaclass.errors import DnaclassError, clipped, counted, some
from dnaclass.io.cells import is_text
from dnaclass.io.reader import open_text
from dnaclass.io.stream import Source, Stream
from dnaclass.io.table import TableBatch, read_table
from dnaclass.io.table_layout import Layout, find_layout
from dnaclass.io.texts import decode
from dnaclass.runtime.lazy import regex
from dnaclass.taxonomy.lineages import RANKS, rank_called

_ID_NAMES = ("id", "Feature ID", "#OTU ID", "#OTUID", "seqid", "sequence_id", "accession")
_LINEAGE_NAMES = ("taxon", "taxonomy", "lineage")
LABEL_NAMES = ("class", "label", *_LINEAGE_NAMES)
GROUP_NAMES = ("group",)
# A line such as `#OTU ID<tab>taxonomy` or `#1,A` is a row.
_COMMENT = regex(rb"(?<![^\r\n])#(?: (?!id[\t,;])|#|q2:|(?![^\r\n]*[\t,;]))[^\r\n]*", re.I)
_MOST_LISTED = 100
_Key = Callable[[str], str]  # an ID may recur if its values have one key

log = logging.getLogger("dnaclass")


class IdTable(NamedTuple):
    values: dict[str, str]  # by ID
    columns: str  # which were read, in words; "" if the table has no header


def beside(inputs: Sequence[Source], path: str | os.PathLike[str]) -> Source:
    """A table that is read with the encoding and sheet of the inputs."""
    return inputs[0].beside(os.fspath(path)) if inputs else Source(os.fspath(path))


def read_id_table(source: Source, value_names: tuple[str, ...], key: _Key = str.strip) -> IdTable:
    """From the columns with known names or ranks, else from the first two."""
    stream = _without_comments(source)
    path, layout = stream.name, find_layout(stream)
    if layout is None or len(layout.names) < 2:
        raise DnaclassError(
            f"{path} is not a table of two columns. Give an ID and its {value_names[0]} on "
            "each line, with a tab or comma between them."
        )
    ranks = rank_columns(layout) if value_names == LABEL_NAMES else {}
    if ranks:
        id_column, has_header = _id_beside_ranks(layout, ranks), True
        value_columns = list(ranks.values())
    else:
        id_column, value_column, has_header = _columns(layout, value_names)
        value_columns = [value_column]
    values = _Values(key)
    for batch in read_table(stream, layout, with_header=not has_header):
        ids = [text.strip().removeprefix(">") for text in batch.text(id_column).strings()]
        values.add(batch, ids, lineages_in(batch, ranks) if ranks else _cells(batch, value_column))
    if not values.by_id:
        raise DnaclassError(f"{path} has no row with an ID and a {value_names[0]}. Fill it in.")
    values.refuse_conflicts()
    names = ", ".join(layout.names[column] for column in value_columns)
    return IdTable(values.by_id, f"the column{'s' * bool(ranks)} {names}" * has_header)


def _whole_text(source: Source) -> tuple[str, bytes]:
    with open_text(source) as stream:
        return stream.name, b"".join(stream.chunks())


def _without_comments(source: Source) -> Stream:
    """QIIME 2 allows them between any rows. Their lines stay, empty, to keep the numbering."""
    name, text = _whole_text(source)
    return Stream(name, io.BytesIO(_COMMENT.sub(b"", text) if b"#" in text else text))


class _Values:
    def __init__(self, key: _Key) -> None:
        self.by_id: dict[str, str] = {}
        self._key = key
        self._conflicts: dict[str, dict[str, None]] = {}  # the values of each such ID
        self._first_conflict = ""

    def add(self, batch: TableBatch, ids: list[str], values: list[str]) -> None:
        for row, (name, value) in enumerate(zip(ids, values, strict=True)):
            if name and value.strip():
                known = self.by_id.setdefault(name, value)
                if known != value and self._key(known) != self._key(value):
                    self._conflicts.setdefault(name, {known: None})[value] = None
                    self._first_conflict = self._first_conflict or batch.place(row)

    def refuse_conflicts(self) -> None:
        if self._conflicts:
            listed = [
                f"\n  {clipped(name)} is given {'both ' * (len(values) == 2)}"
                + " and ".join(repr(clipped(value, 150)) for value in islice(values, _MOST_LISTED))
                for name, values in islice(self._conflicts.items(), _MOST_LISTED)
            ]
            raise DnaclassError(
                f"{self._first_conflict}: the rows of {counted(len(self._conflicts), 'ID')} "
                "conflict. Keep one for each, and check that the IDs are in the first column."
                + "".join(listed)
                + "\n  and more" * (len(self._conflicts) > _MOST_LISTED)
            )


def _cells(batch: TableBatch, column: int) -> list[str]:
    texts, places = batch.labels(column)
    return [texts[place] for place in places.tolist()]


def rank_columns(layout: Layout) -> dict[str, int]:
    """The column of each rank, where that is how a table gives its labels.

    Among other ranks, `class` is the taxonomic one.
    """
    columns = {rank_called(name): column for column, name in enumerate(layout.names)}
    ranks = {rank: columns[rank] for rank in RANKS if rank in columns}
    if len(ranks.keys() - {"class"}) < 2 or layout.find("label") is not None:
        return {}
    column = layout.find(*_LINEAGE_NAMES)
    cells = () if column is None else ("".join(row[column:][:1]) for row in layout.sample)
    return {} if any(";" in cell for cell in cells) else ranks


def _id_beside_ranks(layout: Layout, ranks: dict[str, int]) -> int:
    if (named := layout.find(*_ID_NAMES)) is not None:
        return named
    others = [i for i in range(len(layout.names)) if i not in ranks.values() and layout.is_used(i)]
    if not others:
        raise DnaclassError(f"{layout.source} has ranks but no IDs. Add a column `id`.")
    texts = (column for column in others if is_text(layout.columns[column]))
    return next(texts, others[0]) if not layout.names[others[0]] else others[0]  # past R's numbers


def taxon_column(layout: Layout, usual: int | None) -> int | None:
    """A column of taxa serves if there is no usual one, or if `class` stands among other ranks."""
    has_ranks = set(map(rank_called, layout.names)) - {None, "class"}
    named = layout.find("label", *_LINEAGE_NAMES) if usual is None or has_ranks else None
    return usual if named is None else named


def lineages_in(batch: TableBatch, ranks: dict[str, int]) -> list[str]:
    """Each row's lineage, with its ranks' names as prefixes."""
    columns = []
    for rank, column in ranks.items():
        texts, places = batch.labels(column)
        fields = [f"{rank}__{text.strip().replace(';', ',')}" for text in texts]
        columns.append([fields[place] for place in places.tolist()])
    return list(map(";".join, zip(*columns, strict=True)))


def _columns(layout: Layout, value_names: tuple[str, ...]) -> tuple[int, int, bool]:
    """The ID and value columns, and whether the first row is surely a header.

    A header that is not recognised does no harm: it is one more ID that no record has.
    """
    id_column = layout.find(*_ID_NAMES)
    value_column = layout.find(*value_names)
    if value_names == LABEL_NAMES:
        value_column = taxon_column(layout, value_column)
    elif value_names is not GROUP_NAMES:
        value_column = layout.require([value_names[0]], "Check --label-column.")[0]
    has_header = id_column is not None or layout.has_row_names
    others = [i for i, name in enumerate(layout.names) if name and i != value_column]
    if id_column is None:
        spare = len(others) - (value_column is None)
        id_column = 0 if layout.has_row_names and spare < 1 else others[0]
    if value_column is None:
        others = [i for i in others if i != id_column]
        if not others or (has_header and len(others) > 1):
            raise DnaclassError(
                f"{layout.source}: cannot tell which of {some(layout.names)} is the "
                f"{value_names[0]}. Call that column `{value_names[0]}`."
            )
        value_column = others[0]
        if len(others) > 1:
            log.warning(
                f"{layout.source} has no column `{value_names[0]}`, so the one that starts with "
                f"{layout.names[value_column]!r} is used."
            )
    return id_column, value_column, has_header


def read_id_list(path: Source) -> set[str]:
    """One ID on each line."""
    name, text = _whole_text(path)
    lines = decode(text).splitlines()
    if ids := {line.strip(' \t,;"').removeprefix(">") for line in lines} - {""}:
        return ids
    raise DnaclassError(f"{name} is empty. List one ID on each line.")
