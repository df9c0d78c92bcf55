"""The outputs that other tools read: BED intervals, and Kraken 2's report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from dnaclass.errors import printable
from dnaclass.io.rows import Column, RowFormat
from dnaclass.io.texts import Texts, encode
from dnaclass.runtime.arrays import Ints


class BedRuns:
    """Overlapping windows of two classes meet halfway, so intervals never overlap."""

    def __init__(self, names: list[str]) -> None:
        columns = [Column.text("id"), Column.integer("start"), Column.integer("end")]
        self._format = RowFormat([*columns, Column.choice("class", names)], "tsv")
        # The last run stays open, as the next batch may continue it.
        self._open_id, self._open = Texts.of([]), np.empty((4, 0), np.int64)
        self._unnamed = 0

    def add(self, ids: Texts, spans: list[Ints], classes: Ints) -> memoryview:
        starts, ends = spans
        ids, follows = self._named(ids, starts), starts > 0
        starts, ends, classes, follows = np.hstack([self._open, [starts, ends, classes, follows]])
        touches = (follows[1:] > 0) & (starts[1:] <= ends[:-1])
        breaks = np.flatnonzero(~touches | (classes[1:] != classes[:-1]))
        middles = (starts[breaks + 1] + ends[breaks]) // 2
        meeting = breaks[touches[breaks]]
        ends[meeting] = starts[meeting + 1] = middles[touches[breaks]]
        firsts, lasts = np.r_[0, breaks + 1], np.r_[breaks, len(ends) - 1]
        carried = len(self._open_id)
        names = Texts.concatenate([self._open_id, ids[firsts[carried:] - carried]])
        runs = np.array([starts[firsts], ends[lasts], classes[firsts], follows[firsts]])
        self._open_id, self._open = names[-1:], runs[:, -1:]
        return self._format.rows([names[:-1], *runs[:3, :-1]])

    def _named(self, ids: Texts, starts: Ints) -> Texts:
        """BED needs a first column, and a name of its own for each record."""
        rows = np.flatnonzero(ids.sizes == 0)
        numbers = self._unnamed + np.cumsum(starts[rows] == 0)
        self._unnamed = int(numbers.max(initial=self._unnamed))
        return ids.replaced(rows, (f"unnamed_{number}" for number in numbers))

    def finish(self) -> memoryview:
        return self._format.rows([self._open_id, *self._open[:3]])


_CODED_RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")
# Made-up taxids lie above NCBI's, so that no reader takes one for another organism.
_FIRST_NUMBER = 1_000_000_000
_ROOT = -1


def kraken_taxids(names: Sequence[str], taxids: Sequence[int]) -> Sequence[int]:
    return taxids or range(_FIRST_NUMBER, _FIRST_NUMBER + len(names))


def kraken_report(
    names: Sequence[str], taxids: Sequence[int], ranks: Sequence[str], counts: Mapping[int, int],
    unclassified: int,
) -> bytes:  # fmt: skip
    """`counts` has the records given to each taxon itself, by its place in `names`.

    With `ranks`, the names are lineages, and all their ancestors are among them. Without, they
    stand as species.
    """
    taxids = kraken_taxids(names, taxids)
    lineages = [name.split(";") if ranks else [name] for name in names]
    numbers = {name: number for number, name in enumerate(names)}
    clades: Counter[int] = Counter()
    parents: dict[int, int] = {}
    for taxon, count in counts.items():
        fields = lineages[taxon]
        path = [numbers[";".join(fields[:end])] for end, name in enumerate(fields, 1) if name]
        parents.update(zip(path, [_ROOT, *path], strict=False))
        clades.update(dict.fromkeys([_ROOT, *path], count))
    children = defaultdict(list)
    for taxon, count in clades.most_common():
        if count and taxon != _ROOT:
            children[parents[taxon]].append(taxon)
    total, codes = max(1, clades[_ROOT] + unclassified), _rank_codes(ranks or ["species"])

    def line(clade: int, own: int, code: str, number: int, name: str) -> str:
        return f"{100 * clade / total:6.2f}\t{clade}\t{own}\t{code}\t{number}\t{name}\n"

    def below(parent: int, level: int) -> Iterator[str]:
        for taxon in children[parent]:
            fields = lineages[taxon]
            name, code = "  " * level + printable(fields[-1]), codes[len(fields) - 1]
            yield line(clades[taxon], counts.get(taxon, 0), code, taxids[taxon], name)
            yield from below(taxon, level + 1)

    first = line(unclassified, unclassified, "U", 0, "unclassified")
    return encode("".join([first, line(clades[_ROOT], 0, "R", 1, "root"), *below(_ROOT, 1)]))


def _rank_codes(ranks: Sequence[str]) -> list[str]:
    """A rank with no letter takes the one above it and its distance from there: S1, R2."""
    codes, letter, distance = [], "R", 0
    for rank in ranks:
        letter, distance = (rank[0].upper(), 0) if rank in _CODED_RANKS else (letter, distance + 1)
        codes.append(f"{letter}{distance or ''}")
    return codes
