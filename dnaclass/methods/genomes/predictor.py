"""Call records by their exact matches, and say whether those are enough to claim a class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from dnaclass.io.numbers import integer_texts
from dnaclass.io.records import Records, total_lengths
from dnaclass.io.texts import Texts
from dnaclass.learning.predictor import Abundances, Attributions, Pool, Predictions, Predictor
from dnaclass.methods.genomes.composition import LEAF, MatchComposition
from dnaclass.methods.genomes.coverage import Genomes
from dnaclass.methods.genomes.index import (
    FIRST,
    HITS,
    LAST,
    ROW,
    SET,
    Hits,
    MatchIndex,
    MatchScoring,
)
from dnaclass.methods.genomes.syncmers import mates_letters
from dnaclass.runtime.arrays import Flags, Floats, Ints, Rows, places_within
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.calibration import NO_CLASS

# The columns of a record's best class: its number, its share of the informative bases, whether
# that is enough, and what one hit is worth in log odds.
_BEST, _SUPPORT, _IS_MATCHED, _WORTH = range(4)
_NEGLIGIBLE = 20.0  # log odds that change no printed digit
_SURE = 0.999
_SKEWED = 16  # in nearly every satellite, one of the four bases is rarer than one in so many
_MOST = 0.5


@bundle
class _Shares:
    """Each record's probability of some classes. Every other class has `rest`."""

    starts: Ints
    labels: Ints
    shares: Floats
    rest: Floats
    classes: int

    def listed(self, rows: Rows) -> tuple[Ints, Ints]:
        """For each entry of these rows: which of them it belongs to, and its place."""
        counts = np.diff(self.starts)[rows]
        owners = np.repeat(np.arange(len(counts)), counts)
        return owners, self.starts[:-1][rows][owners] + places_within(counts)

    def dense(self, rows: Rows) -> Floats:
        owners, entries = self.listed(rows)
        table = np.repeat(self.rest[rows, None], self.classes, axis=1)
        table[owners, self.labels[entries]] = self.shares[entries]
        return table


@dataclass
class GenomePredictor(
    Predictor, tag="genomes", keys="index composition log_priors ancestors scoring genomes"
):
    """The class with the most hits is nearest. Where they are too few, composition has a say."""

    index: MatchIndex
    composition: MatchComposition
    log_priors: Floats
    ancestors: Ints  # (classes, ranks), or no columns if the classes are no lineages
    scoring: MatchScoring
    genomes: Genomes | None  # format 2 had none

    def __post_init__(self) -> None:
        sizes = self.composition.weights.shape[1], len(self.log_priors), len(self.ancestors)
        if set(sizes) != {self.index.classes} or len(self.scoring.weights) != 6:
            raise ValueError("its parts do not match the index")
        self.width = int(6 * self.index.usual_set_size) + self.composition.leaf_size
        self._weights = np.array(self.scoring.weights, np.float64)

    def __str__(self) -> str:
        return f"exact matches of {self.index.span} bases, both strands"

    def predict(self, mates: Sequence[Records]) -> Predictions:
        letters = mates_letters(mates)
        found = self._predictions(letters, self.index.hits(letters))[0]
        rows = np.flatnonzero(np.asarray(found.is_outlier))
        rarest = [reduce(np.minimum, mate.values.T) * _SKEWED < mate.lengths for mate in mates]
        rows = rows[reduce(np.logical_or, rarest)[rows]]
        if not len(rows):
            return found
        # Simple repeats turn up in any genome, so they count only where they are most of a record.
        letters = mates_letters([mate[rows] for mate in mates])
        hits, least = self.index.hits(letters, in_repeats=True), total_lengths(mates)[rows] * _MOST
        if (hits.covered < least[hits.rows]).all():
            return found
        again = self._predictions(letters, hits, least)[0]
        matched = np.flatnonzero(~np.asarray(again.is_outlier))
        others = np.delete(np.arange(len(mates[0])), rows[matched])
        return Predictions.merged([found[others], again[matched]], [others, rows[matched]])

    def _predictions(
        self, letters: list[Texts], found: Hits, least: Floats | float = 0.0
    ) -> tuple[Predictions, _Shares, Floats]:
        """Also what one hit is worth in each record."""
        count, composition = len(found.informative), self.composition
        best = np.empty((4, count))
        needed = np.maximum(self.scoring.least_covered(found.informative, self.index.span), least)
        _find_best(
            needed, found.starts, found.labels, found.hits, found.covered, found.informative,
            self._weights, best,
        )  # fmt: skip
        is_outlier = best[_IS_MATCHED] == 0
        labels = best[_BEST, weak := np.flatnonzero(is_outlier)].astype(np.int64)
        leaves = np.where(labels < 0, -1, composition.leaves[labels])
        sums = reduce(np.add, (composition.sums(mate[weak], leaves) for mate in letters))
        room = len(found.labels) + composition.leaf_size * len(weak)
        shares = _Shares(
            np.zeros(count + 1, np.int64), np.empty(room, np.int64), np.empty(room),
            np.empty(count), self.index.classes,
        )  # fmt: skip
        nearest, confidence, tied = np.empty(count, np.int64), np.empty(count), np.empty(count, "?")
        _share_out(
            best, found.starts, found.labels, found.hits, sums, leaves, composition.order,
            self.log_priors, self._weights, shares.starts, shares.labels,
            shares.shares, shares.rest, nearest, confidence, tied,
        )  # fmt: skip
        predictions = Predictions(nearest, confidence, tied, shares.dense, is_outlier=is_outlier)
        if self.ancestors.size:
            predictions.by_rank = np.repeat(confidence[:, None], self.ancestors.shape[1], axis=1)
            # Classes that share a record's matches add up to their common ancestor.
            owners, entries = shares.listed(unsure := np.flatnonzero(confidence < _SURE))
            for rank, taxa in enumerate(self.ancestors.T):
                is_kin = taxa[shares.labels[entries]] == taxa[nearest[unsure]][owners]
                totals = np.bincount(owners, shares.shares[entries] * is_kin, len(unsure))
                predictions.by_rank[unsure, rank] = np.minimum(totals, 1)
        return predictions, shares, best[_WORTH]

    def sample(self) -> Pool[Abundances]:
        from dnaclass.methods.genomes.profile import Sample

        return Sample(self.index, self.scoring, self.genomes)

    def coordinates(self, records: Records) -> Floats:
        """The share of a record that each class covers, and its GC content."""
        found = self.index.hits(mates_letters([records]))
        table = np.zeros((len(records), self.index.classes))
        table[found.rows, found.labels] = found.covered / found.informative[found.rows]
        return np.column_stack([table, records.gc])

    def explain(self, records: Records, most: int) -> Attributions:
        """The stretches that the nearest class covers. Their values are their lengths."""
        index, [letters] = self.index, mates_letters([records])
        predictions, shares, worth = self._predictions([letters], found := index.hits([letters]))
        winners = predictions.nearest
        rivals, leads = _runners_up(found, shares, predictions, worth)
        runs = found.runs[index.holds(found.runs[:, SET], winners[found.runs[:, ROW]])]
        own = runs[:, HITS] * ~index.holds(runs[:, SET], rivals[runs[:, ROW]])
        # Runs that touch are one stretch.
        opens = runs[:, FIRST] > np.r_[-1, runs[:, LAST] + index.span][:-1]
        rows, starts = runs[opens, ROW], runs[opens, FIRST]
        ends = runs[np.roll(opens, -1), LAST] + index.span
        hits = np.bincount(np.cumsum(opens) - 1, own)
        order = np.lexsort([starts - ends, -hits, rows])
        order = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < most]
        rows, starts, ends, hits = rows[order], starts[order], ends[order], hits[order]
        prefix, dash = (Texts.of([text])[0 * rows] for text in ("match:", "-"))
        first, last = (integer_texts(at - letters.starts[rows]) for at in (starts + 1, ends))
        names = Texts.side_by_side(prefix, first, dash, last)
        sizes, constants = (ends - starts).astype(np.float64), np.zeros(len(records))
        return Attributions(rows, names, sizes, 2 * hits * worth[rows], 2 * leads, constants)


def _runners_up(
    found: Hits, shares: _Shares, predictions: Predictions, worth: Floats
) -> tuple[Ints, Floats]:
    """Each record's second class, or -1 if it has hits in no other, and the log odds against it."""
    count, is_weak = len(worth), np.asarray(predictions.is_outlier)
    rows = np.repeat(np.arange(count), np.diff(shares.starts))
    is_listed = is_weak[rows]
    is_hit = ~is_weak[found.rows]
    odds = np.r_[
        np.log(shares.shares[: len(rows)][is_listed]), (found.hits * worth[found.rows])[is_hit]
    ]
    labels = np.r_[shares.labels[: len(rows)][is_listed], found.labels[is_hit]]
    rows = np.r_[rows[is_listed], found.rows[is_hit]]
    is_winner, order = labels == predictions.nearest[rows], np.argsort(odds)
    rivals, leads, second = np.full(count, -1), np.full(count, np.nan), np.zeros(count)
    order = order[~is_winner[order]]
    rivals[rows[order]], second[rows[order]] = labels[order], odds[order]  # the last is the best
    leads[rows[is_winner]] = odds[is_winner]
    return rivals, leads - second


@kernel
def _find_best(
    needed: Floats, starts: Ints, labels: Ints, hits: Ints, covered: Ints, informative: Ints,
    weights: Floats, best: Floats,
) -> int:  # fmt: skip
    for row in range(len(needed)):
        most = second = bases = 0
        label = NO_CLASS
        for entry in range(starts[row], starts[row + 1]):
            second = max(second, min(most, hits[entry]))
            if hits[entry] > most or (hits[entry] == most and covered[entry] > bases):
                most, bases, label = hits[entry], covered[entry], labels[entry]
        support, is_matched = bases / max(informative[row], 1), bases >= needed[row]
        worth = weights[0] / np.sqrt(1 + weights[1] * (1 - support) * second)
        best[_BEST, row], best[_SUPPORT, row], best[_IS_MATCHED, row] = label, support, is_matched
        best[_WORTH, row] = worth if is_matched else weights[2]
    return 0


@kernel
def _share_out(
    best: Floats, starts: Ints, labels: Ints, hits: Ints, sums: Floats, leaves: Ints, order: Ints,
    log_priors: Floats, weights: Floats, new_starts: Ints, new_labels: Ints,
    shares: Floats, rest: Floats, nearest: Ints, confidence: Floats, tied: Flags,
) -> int:  # fmt: skip
    """List each record's log odds, by its hits or within its leaf, and make them probabilities."""
    count = weak = 0
    for row in range(len(nearest)):
        first, worth, unlisted = count, best[_WORTH, row], 0
        if best[_IS_MATCHED, row]:
            for entry in range(starts[row], starts[row + 1]):
                new_labels[count], shares[count] = labels[entry], worth * hits[entry]
                count += 1
            unlisted = len(order) - count + first
        else:
            words, leaf = sums[weak, -1], leaves[weak]
            for place in range(
                LEAF * leaf, min(LEAF * leaf + LEAF, len(order)) if words else -LEAF
            ):
                label = new_labels[count] = order[place]
                shares[count] = log_priors[label] - weights[3] * sums[
                    weak, count - first
                ] / np.sqrt(words)
                for entry in range(starts[row], starts[row + 1]):
                    shares[count] += worth * hits[entry] * (labels[entry] == label)
                count += 1
            weak += 1
        most, label, equals = -np.inf, NO_CLASS, 0
        for entry in range(first, count):
            if shares[entry] > most:
                most, label, equals = shares[entry], new_labels[entry], 1
            elif shares[entry] == most:
                label, equals = min(label, new_labels[entry]), equals + 1
        other = np.exp(-most) if unlisted and most < _NEGLIGIBLE else 0.0
        total = unlisted * other
        for entry in range(first, count):
            gap = most - shares[entry]
            shares[entry] = np.exp(-gap) if 0 < gap < _NEGLIGIBLE else 1.0 * (gap == 0)
            total += shares[entry]
        doubt = weights[4] + weights[5] * (1 - best[_SUPPORT, row]) ** 2
        scale, floor = (1 - doubt) / total if equals else np.nan, doubt / len(order)
        for entry in range(first, count):
            shares[entry] = shares[entry] * scale + floor
        new_starts[row + 1], rest[row] = count, other * scale + floor
        nearest[row], confidence[row], tied[row] = label, scale + floor, equals > 1
    return 0
