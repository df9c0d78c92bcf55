"""The tree that a model's classes form. A flat label is a lineage of one rank."""

from collections.abc import Sequence

import numpy as np

from dnaclass.errors import UsageError
from dnaclass.runtime.arrays import Ints
from dnaclass.taxonomy.lineages import RANKS

NO_TAXON = -1


class Taxonomy:
    """Taxa are numbered: first the classes, in their order, then their other ancestors.

    With `ranks`, a class is a lineage joined by `;`. It may end early, and a name is empty where a
    rank in the middle has none.
    """

    def __init__(self, classes: Sequence[str], ranks: Sequence[str] = ()) -> None:
        self.ranks = list(ranks)
        numbers = {name: number for number, name in enumerate(classes)}
        self.ancestors: Ints = np.full((len(classes), max(1, len(ranks))), NO_TAXON)
        """For each class and rank: its taxon there, or NO_TAXON."""
        if not ranks:
            self.ancestors[:, 0] = np.arange(len(classes))
        for label, lineage in enumerate(classes if ranks else ()):
            names = lineage.split(";")
            for depth, name in enumerate(names):
                if name:
                    taxon = numbers.setdefault(";".join(names[: depth + 1]), len(numbers))
                    self.ancestors[label, depth] = taxon
        self.names, self.numbers = list(numbers), numbers
        self.depths: Ints = np.array([name.count(";") * bool(ranks) for name in self.names])
        """For each taxon, the index of its rank."""

    def own_name(self, taxon: int) -> str:
        """Without its ancestors."""
        return self.names[taxon].rpartition(";")[2] if self.ranks else self.names[taxon]

    def depth_of(self, rank: int | str) -> int:
        """How many ranks lead down to this one, which is a number from 1 or a name."""
        names = [name.casefold() for name in self.ranks]
        if str(rank).casefold() in names:
            return names.index(str(rank).casefold()) + 1
        depths = [d for d, name in enumerate(names, 1) if name in RANKS or "phylum" not in names]
        if str(rank).isdecimal() and 1 <= int(rank) <= max(1, len(depths)):
            return (depths or [1])[int(rank) - 1]
        known = f"its ranks are {', '.join(self.ranks)}" if names else "its classes are no lineages"
        raise UsageError(f"the model has no rank {rank}: {known}.")
