"""The scorer of `references`: find a query's closest references, and rank their classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dnaclass.io.records import Records, stretches, total_lengths, windows
from dnaclass.io.stored import State
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import count_kmers
from dnaclass.learning.predictor import Attributions, Predictions, Predictor, letters_of
from dnaclass.methods.amplicons.alignment import Kinship, kinship
from dnaclass.methods.amplicons.ranks import CLASS_PRIOR, Assurance, Tree, ranked
from dnaclass.methods.amplicons.reference import WORD, Library, Queries
from dnaclass.methods.amplicons.search import Bars, shortlist
from dnaclass.runtime.arrays import Bytes, Floats, Ints
from dnaclass.stats.calibration import NO_CLASS

_BASES_AT_ONCE = 1 << 17  # so that their marks stay in the cache
_WINDOWS_AT_ONCE = 2_000
_LEAST_WINDOW = 2_000
_LEAST_SHARE = 1e-12
_DRAWN_WORD = 3


@dataclass
class Neighbours(
    Predictor,
    tag="amplicons",
    keys="library labels copies names name_sizes ancestors weights calibration",
):
    library: Library
    labels: Ints  # of each reference
    copies: Ints  # the identical records of its class that it stands for
    names: Bytes  # their IDs, back to back
    name_sizes: Ints
    ancestors: Ints  # (classes, ranks)
    weights: Floats  # of `class_terms`

    calibration: Assurance

    width = 1_000

    def __post_init__(self) -> None:
        sizes = np.bincount(self.labels, self.copies, len(self.ancestors)).astype(np.int64)
        self.tree = Tree(self.ancestors, sizes)

    def __str__(self) -> str:
        return f"the nearest of {len(self.library):,} references"

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        self = super().restore(state, version)
        by_reference, ancestors = (self.labels, self.copies, self.name_sizes), self.ancestors
        if not (
            isinstance(self.library, Library)
            and all(each.shape == (len(self.library),) for each in by_reference)
            and all(each.dtype.kind == "i" for each in (*by_reference, ancestors))
            and ancestors.ndim == 2
            and self.labels.max() < len(ancestors)
            and -1 <= ancestors.min() <= ancestors.max() < 2 * ancestors.size
            and self.names.dtype == np.uint8
            and self.names.shape == (self.name_sizes.sum(),)
            and 0 <= self.name_sizes.min() <= self.name_sizes.max() <= len(self.names)
            and self.weights.shape == CLASS_PRIOR.shape
        ):
            raise ValueError("its references and classes do not fit together")
        return self

    def predict(self, mates: Sequence[Records]) -> Predictions:
        """Reads of an amplicon repeat each other, so each distinct one is compared once."""
        firsts, places = letters_of(mates[0], self).distinct()
        if len(mates) > 1:
            firsts = places = np.arange(len(places))
        reads, *second = (self._best_windows(mate.letters[firsts]) for mate in mates)
        kin = self.kin(reads, second[0] if second else None)
        standing = ranked(kin, self.tree, self.weights, None)[0]
        found = self.calibration.predictions(standing, total_lengths(mates)[firsts])
        is_empty = np.max([mate.values[firsts].sum(axis=1) for mate in mates], axis=0) < WORD
        assert found.by_rank is not None
        found.nearest[is_empty], found.by_rank[is_empty] = NO_CLASS, np.nan
        return found[places]

    def kin(self, reads: Texts, mates: Texts | None = None, bars: Bars | None = None) -> Kinship:
        sizes = reads.sizes + (0 if mates is None else mates.sizes)
        edges = np.flatnonzero(np.diff(np.cumsum(sizes) // _BASES_AT_ONCE)) + 1
        parts, known = [], (self.library, self.labels, self.copies, self.ancestors)
        for rows in map(slice, [0, *edges], [*edges, None]):
            queries = Queries.of(reads[rows], None if mates is None else mates[rows])
            listed = shortlist(*known, queries.codes, bars and bars[rows])
            parts.append(kinship(self.library, self.labels, queries, listed))
        return Kinship.concatenate(parts)

    def _best_windows(self, sequences: Texts) -> Texts:
        """A record far longer than the references, such as a contig, counts where it fits best."""
        size = max(_LEAST_WINDOW, 2 * int(self.library.lengths.max()))
        long = np.flatnonzero(sequences.sizes > 2 * size)
        chosen = Texts(sequences.data, sequences.starts.copy(), sequences.ends.copy())
        best = np.full(len(sequences), -1)
        for rows, starts, ends in windows(sequences.sizes[long], size, size // 2, _WINDOWS_AT_ONCE):
            rows = long[rows]
            fragments = stretches(sequences, rows, starts, ends)
            evidence = self.kin(fragments).evidence
            np.maximum.at(best, rows, evidence)
            wins = evidence == best[rows]
            chosen.starts[rows[wins]], chosen.ends[rows[wins]] = (
                fragments.starts[wins],
                fragments.ends[wins],
            )
        return chosen

    def coordinates(self, records: Records) -> Floats:
        counts = np.zeros((len(records), 4**_DRAWN_WORD + 2))
        count_kmers(records.letters, _DRAWN_WORD, counts, 0)
        counts = counts[:, : 4**_DRAWN_WORD]
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def explain(self, records: Records, most: int) -> Attributions:
        """The closest reference of each class, from the nearest class on, with its identity.

        A class costs -2 log of its share, and the first row is given the winner's lead.
        """
        kin = self.kin(self._best_windows(records.letters))
        standing, order = ranked(kin, self.tree, self.weights, None)
        costs = -2 * np.log(np.maximum(standing.shares, _LEAST_SHARE))
        margins = np.where(records.values.sum(axis=1) < WORD, np.nan, costs[:, 1] - costs[:, 0])
        rows, places = np.nonzero(np.take_along_axis(kin.labels, order, 1)[:, :most] >= 0)
        found = rows, order[rows, places]
        names = Texts.back_to_back(self.names, self.name_sizes.astype(np.int64))
        closest = names[kin.entries[found] >> 1]
        return Attributions(
            rows, closest, kin.identity[found], margins[rows] * (places == 0), margins, 0 * margins
        )
