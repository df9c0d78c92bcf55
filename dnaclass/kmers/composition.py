"""Base composition and k-mer frequencies: the dense features of sequences."""

from dataclasses import dataclass

import numpy as np

from dnaclass.io.bases import A, C, G, T
from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.kmers.counting import count_kmers, kmer_names, reverse_complements
from dnaclass.kmers.weights import WeightTable
from dnaclass.runtime.arrays import Flags, Floats, product
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import MAX_DENSE_K

BASE_NAMES = ["na", "nt", "ng"]


@dataclass
class Composition(Stored, tag="composition", keys="ks strand"):
    """A tally holds counts, which add up over mates and contigs: A, C, G and T, and then for each
    k its k-mers and their total. `finish` turns a tally into features, NaN where there is no data.
    """

    ks: list[int]
    strand: str

    @classmethod
    def with_names(cls, names: list[str], strand: str) -> "Composition | None":
        """The features that a table with just these columns holds."""
        space = cls([k for k in range(1, MAX_DENSE_K + 1) if "A" * k in names], strand)
        return space if set(names) == set(space.names) else None

    @lazy
    def names(self) -> list[str]:
        return BASE_NAMES + [name for k in self.ks for name in kmer_names(k)]

    def __str__(self) -> str:
        kmers = "".join(f", {k}-mers" for k in self.ks)
        return f"composition{kmers}" + (", both strands" if self.strand == "both" else "")

    def _blocks(self) -> list[tuple[int, slice, slice]]:
        """Each k, with its columns among the features and in a tally."""
        blocks, start = [], len(BASE_NAMES)
        for index, k in enumerate(self.ks, 1):
            stop = start + 4**k
            blocks.append((k, slice(start, stop), slice(start + index, stop + index)))
            start = stop
        return blocks

    def measure(self, records: Records) -> Floats:
        """Shape (records, features)."""
        if records.sequences is not None:
            return self.finish(self.tally(records))
        if self.strand == "forward":
            return records.values
        values = records.values.copy()
        values[:, 0] = values[:, 1] = (values[:, 0] + values[:, 1]) / 2
        values[:, 2] = 0.5 - values[:, 0]
        for k, columns, _ in self._blocks():
            values[:, columns] = self._stranded(values[:, columns], k)
        return values

    def tally(self, records: Records) -> Floats:
        if not self.ks:
            return records.values
        tally = np.zeros((len(records), len(self.names) + len(self.ks) + 1))
        tally[:, :4] = records.values
        for k, _, counts in self._blocks():
            count_kmers(records.letters, k, tally, counts.start)
        return tally

    def finish(self, tally: Floats) -> Floats:
        features = np.empty((len(tally), len(self.names)))
        self.fractions(tally, features)
        with np.errstate(invalid="ignore"):
            for k, columns, counts in self._blocks():
                kmers = self._stranded(tally[:, counts], k)
                np.divide(kmers, tally[:, counts.stop, None], out=features[:, columns])
        return features

    def fractions(self, tally: Floats, out: Floats) -> Floats:
        """Put na, nt and ng in the first columns of `out`."""
        a, c, g, t = (tally[:, base] for base in (A, C, G, T))
        total = a + c + g + t
        if self.strand == "both":
            a, t, g, total = a + t, a + t, c + g, 2 * total
        with np.errstate(invalid="ignore"):
            for column, count in enumerate((a, t, g)):
                np.divide(count, total, out=out[:, column])
        return out

    def _stranded(self, kmers: Floats, k: int) -> Floats:
        if self.strand == "forward":
            return kmers
        return (kmers + kmers.take(reverse_complements(np.arange(4**k), k), axis=1)) / 2

    def distinct(self) -> Flags:
        """False for the features that only repeat an earlier one on the other strand."""
        flags = np.ones(len(self.names), np.bool_)
        if self.strand == "both":
            flags[1:3] = False
            for k, columns, _ in self._blocks():
                flags[columns] = np.arange(4**k) <= reverse_complements(np.arange(4**k), k)
        return flags

    def projector(self, origin: Floats, matrix: Floats) -> "Projector":
        tables = [
            WeightTable.rounded(k, self._stranded(matrix[columns].T, k).T)
            for k, columns, _ in self._blocks()
        ]
        return Projector(self, origin @ matrix, matrix[: len(BASE_NAMES)], tables)


@bundle
class Projector:
    """Finds (features - origin) @ matrix by look-ups, with no feature matrix."""

    space: Composition
    shift: Floats
    base_weights: Floats
    tables: list[tuple[WeightTable, Floats]]

    def tally(self, records: Records) -> Floats:
        return np.hstack(
            [records.values, *(table.sums(records.letters) for table, _ in self.tables)]
        )

    def finish(self, tally: Floats) -> Floats:
        fractions = self.space.fractions(tally, np.empty((len(tally), len(BASE_NAMES))))
        projected = product(fractions, self.base_weights) - self.shift
        with np.errstate(invalid="ignore"):
            blocks = np.split(tally[:, 4:], len(self.tables), axis=1)
            for (_, units), sums in zip(self.tables, blocks, strict=True):
                projected += sums[:, :-1] / sums[:, -1:] * units
        return projected
