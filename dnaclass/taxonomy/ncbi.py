"""The lineages of taxids, from NCBI's taxdump."""

import codecs
import os

import numpy as np

from dnaclass.errors import DnaclassError, clipped
from dnaclass.io.stream import reading
from dnaclass.io.texts import LF, as_array, decode
from dnaclass.taxonomy.lineages import RANKS, TOP, Field, name_key, rank_called, spelling, tidy

_ROOTS = ("1", "131567")  # root, and cellular organisms
_MOST_DIGITS = 15  # so that a float holds them
_LONGEST_ROW = 4096


class _Table:
    """A .dmp file. Of its millions of rows, only those that are asked for are parsed."""

    def __init__(self, path: str) -> None:
        with reading(path), open(path, "rb") as file:
            self._text = file.read().removeprefix(codecs.BOM_UTF8)
        text = as_array(self._text or b"\n")
        starts = np.r_[0, np.flatnonzero(text[:-1] == LF) + 1]
        taxids, in_taxid = np.zeros(len(starts), np.int64), np.ones(len(starts), np.bool_)
        for place in range(_MOST_DIGITS):
            digits = text.take(starts + place, mode="clip") - np.uint8(ord("0"))
            in_taxid &= digits <= 9
            taxids = np.where(in_taxid, 10 * taxids + digits, taxids)
        order = np.argsort(taxids, kind="stable")
        self._taxids, self._starts = taxids[order], starts[order]

    def rows(self, taxid: str) -> list[list[str]]:
        if not taxid.isdecimal() or len(taxid) > _MOST_DIGITS:
            return []
        starts = self._starts[slice(*self._taxids.searchsorted([int(taxid), int(taxid) + 1]))]
        lines = (decode(self._text[at : at + _LONGEST_ROW].partition(b"\n")[0]) for at in starts)
        return [[cell.strip() for cell in line.split("\t|")] for line in lines if "\t|" in line]


class Taxdump:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = folder
        self._nodes, self._names = (_Table(f"{folder}/{name}.dmp") for name in ("nodes", "names"))
        self._merged = _Table(path) if os.path.exists(path := f"{folder}/merged.dmp") else None
        self.taxids: dict[tuple[str, ...], int] = {}  # by the keys of a lineage's names
        self.raised: list[str] = []  # labels that stand for an ancestor

    def fields_of(self, label: str) -> list[Field]:
        """The usual ranks, and below a species the taxon itself. No name is a placeholder."""
        taxid = spelling(tidy(label))
        if self._merged and (merged := self._merged.rows(taxid)):
            taxid = merged[0][1]
        ranks = self._ancestry(taxid)
        kept = {rank: node for node, word in ranks.items() if (rank := rank_called(word))}
        if ranks:
            kept[TOP] = next(iter(ranks))  # viruses and vectors have no domain
        if kept.get("species", taxid) != taxid:
            kept["strain"] = taxid
        if kept and taxid not in kept.values():
            self.raised.append(taxid)
        fields: list[Field] = []
        for rank in filter(kept.__contains__, RANKS):
            node, above = kept[rank], [field.key for field in fields]
            name = self._name(node)
            if self.taxids.setdefault((*above, name_key(name)), int(node)) != int(node):
                name += f" taxid {node}"  # it has a namesake
                self.taxids[*above, name_key(name)] = int(node)
            fields.append(Field(rank, "", name, name_key(name)))
        return fields

    def _ancestry(self, taxid: str) -> dict[str, str]:
        """The rank of each node from the top down."""
        ranks: dict[str, str] = {}
        while taxid not in (*_ROOTS, *ranks):
            row = next((row for row in self._nodes.rows(taxid) if len(row) > 2), None)
            if not row:
                raise DnaclassError(
                    f"{clipped(taxid)!r} is no taxid in {self._folder}/nodes.dmp. With --taxonomy, "
                    "every label must be one. Correct it, or use a taxdump of the labels' date."
                )
            ranks[taxid], taxid = row[2], row[1]
        return dict(reversed(ranks.items()))

    def _name(self, taxid: str) -> str:
        for row in self._names.rows(taxid):
            if row[3:4] == ["scientific name"] and row[1]:
                return row[1].replace(";", ",")
        raise DnaclassError(f"{self._folder}/names.dmp has no scientific name for taxid {taxid}.")
