"""The predictor of patterns: for each bin of record lengths, a scorer with its calibration."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from dnaclass.io import bases
from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.contributions import KmerRule
from dnaclass.learning.motifs import Motif
from dnaclass.learning.predictor import Attributions, Pool, Predictions, Predictor
from dnaclass.learning.scorer import Scorer
from dnaclass.runtime.arrays import Floats, Ints, Rows, groups_of, places_within, row_slices
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.attribution import Rivals
from dnaclass.stats.calibration import Limits, Softmax


@bundle
class Blend(Scorer, tag="blend", keys="scorers weights offsets"):
    """A weighted sum of scorers' costs, with an offset for each class. One scorer can tally."""

    scorers: list[Scorer]
    weights: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        self.width = sum(scorer.width for scorer in self.scorers)
        self.strand = max(scorer.strand for scorer in self.scorers)  # forward if any is

    def __str__(self) -> str:
        return " + ".join(f"({s})" if len(self.scorers) > 1 else str(s) for s in self.scorers)

    def joined(self, costs: Sequence[Floats]) -> Floats:
        """No cost is below 0, so that each still has a root to show as a distance."""
        total = self.offsets - self.offsets.min()
        for weight, part in zip(self.weights, costs, strict=True):
            total = total + weight * part
        return total  # type: ignore[no-any-return]

    def costs(self, records: Records) -> Floats:
        return self.joined([scorer.costs(records) for scorer in self.scorers])

    def tally(self, records: Records) -> Floats:
        return self.scorers[0].tally(records)

    def costs_of(self, tally: Floats) -> Floats:
        return self.joined([self.scorers[0].costs_of(tally)])

    def kmer_rules(self) -> list[KmerRule]:
        parts = zip(self.weights.tolist(), self.scorers, strict=True)
        rules = [replace(r, scale=r.scale * weight) for weight, s in parts for r in s.kmer_rules()]
        return rules if all(scorer.kmer_rules() for scorer in self.scorers) else []

    def by_base(self, records: Records, rivals: Rivals) -> Floats:
        return np.asarray(self.weights @ [each.by_base(records, rivals) for each in self.scorers])


@bundle
class Windowed(Scorer, tag="windowed", keys="scorer softmax length background thresholds"):
    """Scores long records in windows of the length that was trained on, and goes with their bulk.

    A class costs minus the logarithm of its mean probability. But where one class is a mere
    `background`, one window is enough for another. Its mean odds against the background are then
    the Bayes factor for that, once the priors are taken out.
    """

    scorer: Scorer
    softmax: Softmax
    length: int
    background: int
    thresholds: Floats  # for those odds; none if there is no background

    def __post_init__(self) -> None:
        self.width, self.strand = self.scorer.width, self.scorer.strand

    def __str__(self) -> str:
        return f"{self.scorer}, in windows of {self.length:,}"

    def tally(self, records: Records) -> Floats:
        """The windows are spread evenly from end to end, so both strands get the same ones."""
        records = replace(records, sequences=bases.ungapped(records.letters))
        sizes = np.minimum(records.lengths, self.length)
        counts = -(-records.lengths // self.length)
        counts += counts % 2 * (counts > 1)  # a middle window could lie a base off the centre
        rows, steps = np.repeat(np.arange(len(counts)), counts), places_within(counts)
        spare, last = (records.lengths - sizes)[rows], np.maximum(counts[rows] - 1, 1)
        starts = np.where(2 * steps < last, spare * steps // last, -(-spare * steps // last))
        width = self.scorer.costs(records[:0]).shape[1] + len(self.thresholds)
        tally = np.zeros((len(records), width))
        for part in row_slices(len(rows), self.width):
            own = rows[part]
            found = records.fragments(own, starts[part], starts[part] + sizes[own])
            shares = self.shares(self.scorer.costs(found), found.lengths)
            np.add.at(tally, own, shares * (records.lengths[own] / counts[own])[:, None])
        return tally

    def shares(self, costs: Floats, lengths: Ints) -> Floats:
        chances = self.softmax.probabilities(costs, lengths)
        odds = chances[:, : len(self.thresholds)] / chances[:, [self.background]].clip(1e-30)
        return np.nan_to_num(np.hstack([chances, odds / self.thresholds]))

    def costs_of(self, tally: Floats) -> Floats:
        chances, odds = np.hsplit(tally, [tally.shape[1] - len(self.thresholds)])
        with np.errstate(invalid="ignore", divide="ignore"):
            if odds.shape[1]:
                odds = odds / chances.sum(axis=1, keepdims=True)
                chances = np.maximum(chances, odds * chances[:, [self.background]])
            return np.asarray(-np.log(chances / chances.sum(axis=1, keepdims=True)))

    def by_base(self, records: Records, rivals: Rivals) -> Floats:
        return self.scorer.by_base(records, rivals)

    def explain(self, records: Records, most: int) -> Attributions:
        return self.scorer.explain(records, most)


@bundle
class LengthBin(Stored, tag="length-bin", keys="least scorer softmax posteriors row_limits"):
    least: int  # the shortest record that it takes; the next bin ends it
    scorer: Scorer
    softmax: Softmax
    gives_posteriors: bool = True  # as its scores, rather than distances
    row_limits: Limits | None = None  # the outlier test for table rows, on their least cost

    def predictions(self, costs: Floats, lengths: Ints) -> Predictions:
        """`lengths` are in bases, and negative where unknown."""
        found = Predictions(
            *self.softmax.decide(costs, lengths),
            lambda rows: self.softmax.probabilities(costs[rows], lengths[rows]),
            logits=lambda rows: -costs[rows] * self.softmax.at(lengths[rows])[:, None],
        )
        if not self.gives_posteriors:
            found.distances = lambda rows: np.sqrt(np.maximum(costs[rows], 0))
        return found

    def predict(self, records: Records) -> Predictions:
        costs = self.scorer.costs(records)
        found = self.predictions(costs, records.lengths)
        if self.row_limits and records.sequences is None:
            closeness = -costs.min(axis=1, keepdims=True)
            found.is_outlier = self.row_limits.refuse(closeness, records.lengths)
        return found

    def tally(self, mates: Sequence[Records]) -> Floats:
        """A second mate was read from the other strand."""
        if self.scorer.strand == "forward":
            mates = [mates[0], *(mate.reverse_complemented() for mate in mates[1:])]
        return reduce(np.add, map(self.scorer.tally, mates))


@bundle
class Classifier(Predictor, tag="classifier", keys="bins usual motifs"):
    """Pairs go to the first bin and whole files to the last, whose scorers can tally."""

    bins: list[LengthBin]
    usual: int  # the bin of the training records
    motifs: list[Motif]

    def __post_init__(self) -> None:
        self.scorer = self.bins[self.usual].scorer
        self.width = max(each.scorer.width for each in self.bins)

    def __str__(self) -> str:
        others = dict.fromkeys(str(each.scorer) for each in self.bins)
        del others[usual := str(self.scorer)]
        if not others:
            return usual
        return f"{usual} at {self.lengths_of(self.usual)}; otherwise {' or '.join(others)}"

    def lengths_of(self, index: int) -> str:
        least, *later = (each.least for each in self.bins[index:])
        if not later:
            return f"{least:,} bases or more" if least else "any length"
        if not least:
            return f"under {later[0]:,} bases"
        return f"{least:,}" + f" to {later[0] - 1:,}" * (later[0] - 1 > least) + " bases"

    def bins_of(self, lengths: Ints) -> Ints:
        """Table rows of unknown length go to the first."""
        return np.searchsorted([each.least for each in self.bins[1:]], lengths, "right")

    def by_bin(self, lengths: Ints) -> dict[int, Rows]:
        if len(self.bins) == 1 or not len(lengths):
            return {self.usual: slice(None)}
        first, last = self.bins_of(np.array([lengths.min(), lengths.max()])).tolist()
        return {first: slice(None)} if first == last else dict(groups_of(self.bins_of(lengths)))

    def predict(self, mates: Sequence[Records]) -> Predictions:
        if len(mates) > 1:
            costs = self.bins[0].scorer.costs_of(self.bins[0].tally(mates))
            return self.bins[0].predictions(costs, mates[0].lengths + mates[1].lengths)
        groups = self.by_bin(mates[0].lengths)
        parts = [self.bins[index].predict(mates[0][rows]) for index, rows in groups.items()]
        return Predictions.merged(parts, [*groups.values()])

    def explain(self, records: Records, most: int) -> Attributions:
        groups = self.by_bin(records.lengths)
        parts = [self.bins[i].scorer.explain(records[rows], most) for i, rows in groups.items()]
        return Attributions.merged(parts, [*groups.values()])

    def coordinates(self, records: Records) -> Floats:
        """Dense features, or else the class scores and the GC content."""
        if self.scorer.features:
            return self.scorer.features.measure(records)
        costs = self.scorer.costs(records)
        return np.column_stack([costs.mean(axis=1, keepdims=True) - costs, records.gc])

    def pool(self) -> Pool[Predictions]:
        return _Tally(self.bins[-1])


def dense_scorer(predictor: Predictor) -> Scorer | None:
    """Its scorer, if that works on dense features."""
    is_dense = isinstance(predictor, Classifier) and predictor.scorer.features
    return predictor.scorer if is_dense else None  # type: ignore[attr-defined]


class _Tally(Pool[Predictions]):
    def __init__(self, length_bin: LengthBin) -> None:
        self._bin, nothing = length_bin, Texts.of([""])
        self._sums = self.measure([Records.of_sequences(nothing, nothing)], nothing.sizes)

    def measure(self, mates: Sequence[Records], copies: Ints) -> Floats:
        """The tally, and then the length."""
        length = sum(mate.lengths.sum() for mate in mates)
        return np.append(self._bin.tally(mates).sum(axis=0), length)

    def add(self, measured: Floats) -> None:
        self._sums += measured

    def result(self) -> Predictions:
        costs = self._bin.scorer.costs_of(self._sums[None, :-1])
        return self._bin.predictions(costs, self._sums[-1:].astype(np.int64))
