"""Read the tables that give IDs a label or a group, and lists of IDs."""

import logging
from collections.abc import Iterator

from dnaclass.errors import DnaclassError, some
from dnaclass.formats.reader import refuse_binary
from dnaclass.formats.stream import Source, open_stream
from dnaclass.formats.table import TableBatch, read_table
from dnaclass.formats.table_layout import Layout, find_layout
from dnaclass.formats.texts import decode

_ID_NAMES = ("id", "Feature ID", "#OTU ID", "#OTUID", "seqid", "sequence_id", "accession")
LABEL_NAMES = ("class", "label", "taxon", "taxonomy", "lineage")
GROUP_NAMES = ("group",)

log = logging.getLogger("dnaclass")


def read_id_table(path: str, value_names: tuple[str, ...]) -> dict[str, str]:
    """ID -> value, from the columns with known names, else from the first two."""
    with open_stream(Source(path)) as stream:
        refuse_binary(stream)
        layout = find_layout(stream)
        if layout is None or len(layout.names) < 2:
            raise DnaclassError(
                f"{path} is not a table of two columns. Give an ID and its {value_names[0]} on "
                "each line, with a tab or comma between them."
            )
        id_column, value_column, has_header = _columns(layout, value_names)
        values: dict[str, str] = {}
        for batch in read_table(stream, layout, with_header=not has_header):
            for row, (identifier, value) in enumerate(_pairs(batch, id_column, value_column)):
                if not (identifier and value.strip()):
                    continue
                known = values.setdefault(identifier, value)
                if known.strip() != value.strip():
                    raise DnaclassError(
                        f"{batch.place(row)}: {identifier} is given both {known!r} and "
                        f"{value!r}. Keep one, and check that the IDs are in the first column."
                    )
    if not values:
        raise DnaclassError(f"{path} has no row with an ID and a {value_names[0]}. Fill it in.")
    return values


def _pairs(batch: TableBatch, id_column: int, value_column: int) -> Iterator[tuple[str, str]]:
    ids = (text.strip().removeprefix(">") for text in batch.text(id_column).strings())
    values, places = batch.labels(value_column)
    return zip(ids, map(values.__getitem__, places.tolist()), strict=True)


def _columns(layout: Layout, value_names: tuple[str, ...]) -> tuple[int, int, bool]:
    """The ID and value columns, and whether the first row is surely a header.

    A header that is not recognised does no harm: it is one more ID that no record has.
    """
    id_column = layout.find(*_ID_NAMES)
    value_column = layout.find(*value_names)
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


def read_id_list(path: str) -> set[str]:
    """One ID on each line."""
    with open_stream(Source(path)) as stream:
        refuse_binary(stream)
        while not stream.head_is_all:
            stream.extend_head()
    lines = decode(stream.head).splitlines()
    if ids := {line.strip(' \t,;"').removeprefix(">") for line in lines} - {""}:
        return ids
    raise DnaclassError(f"{path} is empty. List one ID on each line.")
