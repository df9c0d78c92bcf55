"""Call a query by its nearest references, rank by rank."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dnaclass.io.records import Records, stretches, windows
from dnaclass.io.stored import State
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import count_kmers
from dnaclass.learning.predictor import Attributions, Predictions, Predictor, letters_of
from dnaclass.methods.amplicons.calibration import References, calibrated
from dnaclass.methods.amplicons.neighbours import DISTANCE, EVIDENCE, IDENTITY, SPAN, Neighbours
from dnaclass.methods.amplicons.ranks import PRIOR, RankModel, descend
from dnaclass.methods.amplicons.reference import WORD, Library, encoded
from dnaclass.methods.amplicons.search import PLACES, Bars
from dnaclass.runtime.arrays import Bytes, Floats, Ints, Rows
from dnaclass.stats.calibration import NO_CLASS

_BASES_AT_ONCE = 1 << 18  # so that their marks stay in the cache
_WINDOWS_AT_ONCE = 100
_LEAST_WINDOW, _LONGEST_WINDOW = 2_000, 16_000
_LEAST_SHARE = 1e-12
_DRAWN_WORD = 3
_CHANCE_MARGIN = 9  # bases of evidence beyond what chance gives about once
_MOST_CONFIDENT = 0.9999


@dataclass
class AmpliconPredictor(
    Predictor, tag="amplicons", keys="library labels copies ancestors names name_sizes model"
):
    library: Library
    labels: Ints  # see `References`
    copies: Ints
    ancestors: Ints
    names: Bytes  # the references' IDs, back to back
    name_sizes: Ints
    model: RankModel

    width = 300

    def __post_init__(self) -> None:
        self._known = References(self.library, self.labels, self.copies, self.ancestors)
        self._names = Texts.back_to_back(self.names, self.name_sizes.astype(np.int64))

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
            and self.labels.max() < len(ancestors)
            and -1 <= ancestors.min() <= ancestors.max() < 2 * ancestors.size
            and self.names.dtype == np.uint8
            and self.names.shape == (self.name_sizes.sum(),)
            and 0 <= self.name_sizes.min() <= self.name_sizes.max() <= len(self.names)
            and (not self.model or self.model.weights.shape == (ancestors.shape[1], *PRIOR.shape))
        ):
            raise ValueError("its references and classes do not fit together")
        if not self.model:
            logging.getLogger("dnaclass").info(
                "Calibrating this older model. Train it again to skip that."
            )
            self.model = calibrated(self._known, state["has_species"])
        return self

    def predict(self, mates: Sequence[Records], bars: Bars | None = None) -> Predictions:
        """Reads of an amplicon repeat each other, so each distinct one is compared once."""
        firsts, places = letters_of(mates[0], self).distinct()
        if len(mates) > 1 or bars:
            firsts = places = np.arange(len(places))
        rows, parts = zip(*self._called([mate[firsts] for mate in mates], bars), strict=True)
        return Predictions.merged([found for found, _, _ in parts], rows)[places]

    def _called(
        self, mates: Sequence[Records], bars: Bars | None = None
    ) -> Iterator[tuple[Ints, tuple[Predictions, Neighbours, Floats]]]:
        reads = [self._best_windows(mate.letters) for mate in mates]
        is_empty = np.max([mate.values.sum(axis=1) for mate in mates], axis=0) < WORD
        edges = np.flatnonzero(np.diff(np.cumsum(sum(r.sizes for r in reads)) // _BASES_AT_ONCE))
        for rows in np.split(np.arange(len(is_empty)), edges + 1):
            near = self._known.near(encoded(*(each[rows] for each in reads)), bars and bars[rows])
            found, shares = self._predictions(near)
            found.nearest[is_empty[rows]], found.by_rank[is_empty[rows]] = NO_CLASS, np.nan  # type: ignore[index]
            yield rows, (found, near, shares)

    def _predictions(self, near: Neighbours) -> tuple[Predictions, Floats]:
        """Also each place's share of the classes: a taxon's goes to its closest reference."""
        count, every = len(near.labels), np.arange(len(near.labels))
        place, tied = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        shares, steps = np.zeros(near.labels.shape), np.ones((count, self.ancestors.shape[1]))
        shares[:, 0] = near.labels.max(axis=1) >= 0
        for rank, (options, chances, known, best) in enumerate(
            descend(near, self._known.lineages, self.model)
        ):
            rows = options.rows[best]
            before = shares[every, place][options.rows]
            shares[rows, place[rows]] = 0
            shares[options.rows, options.places] = before * known
            place[rows], steps[rows, rank] = options.places[best], chances[best]
            equals = np.bincount(
                options.rows,
                known >= known[best].repeat(np.diff(options.starts, append=len(known))) - 1e-6,
                count,
            )
            tied |= equals > 1
        labels, identities = near.labels, near.identities
        chance = np.log(
            2.0 * self.library.lengths.sum() * np.maximum(near.codes.sizes, 1)
        ) / math.log(4)
        is_related = (near.by_query[:, EVIDENCE] >= chance + _CHANCE_MARGIN) & (
            labels[every, place] >= 0
        )
        by_rank = np.minimum(steps.cumprod(axis=1), _MOST_CONFIDENT) * is_related[:, None]
        # Every record has a nearest class, even one that shares no word with any.
        nearest = np.where(
            labels[every, place] < 0, self._known.lineages.sizes.argmax(), labels[every, place]
        )
        identity, hit = identities[every, place], near.entries[every, place] >> 1
        margin = 2 * np.sqrt((1 - identities.max(axis=1)) / np.maximum(near.by_query[:, SPAN], 1))
        is_outlier = ~is_related | (identities.max(axis=1) + margin < self.model.least_identity)
        distances = near.by_place[..., DISTANCE]
        candidates = np.where(distances <= distances[every, place, None], labels, NO_CLASS)

        def probabilities(rows: Rows) -> Floats:
            table = np.zeros((len(labels[rows]), len(self.ancestors)))
            np.add.at(table, (np.arange(len(table))[:, None], labels[rows]), shares[rows])
            return np.asarray(
                table + (1 - table.sum(axis=1, keepdims=True)).clip(0) / table.shape[1]
            )

        found = Predictions(nearest, by_rank[:, -1], tied, probabilities, None, is_outlier, by_rank)
        found.identity, found.reference = np.where(identity > 0, identity, np.nan), hit
        widths = (0, 0), (0, PLACES - labels.shape[1])
        found.candidates = lambda rows: np.pad(candidates[rows], widths, constant_values=NO_CLASS)
        return found, shares

    def reference_names(self, numbers: Ints) -> Texts:
        names = self._names[numbers]
        return Texts(names.data, names.starts, np.where(numbers < 0, names.starts, names.ends))

    def _best_windows(self, sequences: Texts) -> Texts:
        """A record far longer than the references, such as a contig, counts where it fits best."""
        size = int(np.clip(2 * self.library.lengths.max(), _LEAST_WINDOW, _LONGEST_WINDOW))
        long = np.flatnonzero(sequences.sizes > 2 * size)
        chosen = Texts(sequences.data, sequences.starts.copy(), sequences.ends.copy())
        best = np.full(len(sequences), -1.0)
        for rows, starts, ends in windows(sequences.sizes[long], size, size // 2, _WINDOWS_AT_ONCE):
            parts = stretches(sequences, rows := long[rows], starts, ends)
            evidence = self._known.near(encoded(parts)).by_query[:, EVIDENCE]
            np.maximum.at(best, rows, evidence)
            wins = evidence == best[rows]
            chosen.starts[rows[wins]] = parts.starts[wins]
            chosen.ends[rows[wins]] = parts.ends[wins]
        return chosen

    def coordinates(self, records: Records) -> Floats:
        counts = np.zeros((len(records), 4**_DRAWN_WORD + 2))
        count_kmers(records.letters, _DRAWN_WORD, counts, 0)
        counts = counts[:, : 4**_DRAWN_WORD]
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def explain(self, records: Records, most: int) -> Attributions:
        """The closest reference of each taxon weighed, the likeliest first, with its identity.

        A taxon costs -2 log of its share, and the first row is given the winner's lead.
        """
        parts, by_part = [], []
        for own, (found, near, shares) in self._called([records]):
            order = np.argsort(-shares, axis=1, stable=True)
            shares = np.take_along_axis(shares, order, 1)
            logs = np.log(np.maximum(shares[:, :2], _LEAST_SHARE))
            margins = np.where(found.nearest == NO_CLASS, np.nan, 2 * (logs[:, 0] - logs[:, 1]))
            rows, turns = np.nonzero(shares[:, :most])
            places = rows, order[rows, turns]
            names = self._names[near.entries[places] >> 1]
            identities = near.by_place[places][:, IDENTITY]
            parts.append(
                Attributions(
                    rows, names, identities, margins[rows] * (turns == 0), margins, 0 * margins
                )
            )
            by_part.append(own)
        return Attributions.merged(parts, by_part)
