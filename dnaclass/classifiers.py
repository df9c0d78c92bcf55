"""Scorers join a family of features to a rule. A classifier is a scorer with its calibration.

Every scorer gives `costs` for records. It can also stop halfway at a `tally`, which adds up over
mates and contigs, and finish from there with `costs_of`.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.features.blocks import BlockWeights
from dnaclass.features.columns import Space
from dnaclass.features.composition import Composition, Projector
from dnaclass.features.records import Records
from dnaclass.features.weights import WeightTable
from dnaclass.numerics.confidence import Calibration
from dnaclass.numerics.limits import Limits
from dnaclass.numerics.rules import MatrixMap, Rule, SharedMetricRule
from dnaclass.numerics.word_odds import costs_per_word
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.lazy import lazy

_MAX_LOOKED_UP_DIMENSIONS = 64  # beyond this, a matrix product is quicker


@dataclass
class DenseScorer:
    space: Space
    rule: Rule

    def __str__(self) -> str:
        return str(self.space)

    @lazy
    def _projector(self) -> Projector | None:
        rule, space = self.rule, self.space
        if not (isinstance(space, Composition) and space.ks and isinstance(rule, SharedMetricRule)):
            return None
        if not isinstance(rule.mapping, MatrixMap):
            return None
        dimensions = rule.centres.shape[1]
        if not 0 < dimensions <= min(_MAX_LOOKED_UP_DIMENSIONS, len(space.names) // 4):
            return None
        return space.projector(rule.origin, rule.mapping.matrix)

    @property
    def width(self) -> int:
        """About how many numbers scoring holds for each record."""
        return len(self.rule.offsets) + (0 if self._projector else len(self.space.names))

    def costs(self, records: Records) -> Floats:
        if records.sequences is None:
            return self.rule.costs(self.space.measure(records))
        return self.costs_of(self.tally(records))

    def tally(self, records: Records) -> Floats:
        assert isinstance(self.space, Composition)
        return (self._projector or self.space).tally(records)

    def costs_of(self, tally: Floats) -> Floats:
        if self._projector and isinstance(self.rule, SharedMetricRule):
            return self.rule.costs_at(self._projector.finish(tally))
        assert isinstance(self.space, Composition)
        return self.rule.costs(self.space.finish(tally))


class _SequenceScorer:
    def tally(self, records: Records) -> Floats:
        raise NotImplementedError

    def costs_of(self, tally: Floats) -> Floats:
        raise NotImplementedError

    def costs(self, records: Records) -> Floats:
        if records.sequences is None:
            raise DnaclassError(f"a feature table cannot give {self}. Give the sequences.")
        return self.costs_of(self.tally(records))


@dataclass
class WordScorer(_SequenceScorer):
    """The Bayes rule on words. Its cost is minus the log posterior per word, less the least."""

    k: int
    strand: str
    vocabulary: Ints  # the word in each row of `weights`
    weights: Ints  # (words + 1, classes)
    offsets: Floats  # the costs of the priors

    def __str__(self) -> str:
        return f"{self.k}-mer words" + (", both strands" if self.strand == "both" else "")

    @property
    def width(self) -> int:
        return len(self.offsets)

    @lazy
    def _table(self) -> WeightTable:
        if self.weights.shape[1] != len(self.offsets):
            raise ValueError("the weights do not match the classes")
        return WeightTable.of_vocabulary(
            self.k, self.strand == "both", self.vocabulary, self.weights
        )

    def tally(self, records: Records) -> Floats:
        return self._table.sums(records.letters)

    def costs_of(self, tally: Floats) -> Floats:
        return costs_per_word(tally, self.offsets)


@dataclass
class BlockScorer(_SequenceScorer):
    """Fisher's rule on sparse blocks of words."""

    weights: BlockWeights
    rule: SharedMetricRule

    def __str__(self) -> str:
        return str(self.weights.blocks)

    @property
    def width(self) -> int:
        return len(self.rule.offsets)

    def tally(self, records: Records) -> Floats:
        """Blocks have unit length, so several records give the mean of theirs, by length."""
        points, has_words = self.weights.project(records.letters)
        shares = (records.lengths * has_words)[:, None]
        return np.hstack([points * shares, shares])

    def costs_of(self, tally: Floats) -> Floats:
        return self.rule.costs(tally[:, :-1] / np.where(tally[:, -1:] > 0, tally[:, -1:], np.nan))


@dataclass
class ByLengthScorer(_SequenceScorer):
    """A specialist for records as long as the training records, and another for all the rest."""

    least: int
    most: int
    specialist: "Scorer"
    otherwise: "Scorer"

    def __str__(self) -> str:
        lengths = f"{self.least:,}" + f" to {self.most:,}" * (self.most > self.least)
        method = "bayes on " * isinstance(self.otherwise, WordScorer)
        return f"{self.specialist} at {lengths} bases; otherwise {method}{self.otherwise}"

    @property
    def width(self) -> int:
        return max(self.specialist.width, self.otherwise.width)

    def costs(self, records: Records) -> Floats:
        fits = (self.least <= records.lengths) & (records.lengths <= self.most)
        if len(records) and (fits.all() or not fits.any()):
            return (self.specialist if fits[0] else self.otherwise).costs(records)
        special = self.specialist.costs(records[fits])
        costs = np.empty((len(records), special.shape[1]))
        costs[fits], costs[~fits] = special, self.otherwise.costs(records[~fits])
        return costs

    def tally(self, records: Records) -> Floats:
        return self.otherwise.tally(records)

    def costs_of(self, tally: Floats) -> Floats:
        return self.otherwise.costs_of(tally)


Scorer: TypeAlias = DenseScorer | WordScorer | BlockScorer | ByLengthScorer


@dataclass
class Classifier:
    scorer: Scorer
    calibration: Calibration
    gives_posteriors: bool  # rather than distances
    distance_limits: Limits | None = None  # the outlier test for table rows

    def scores(self, costs: Floats, lengths: Ints) -> Floats:
        if self.gives_posteriors:
            return self.calibration.probabilities(costs, lengths)
        return np.sqrt(np.maximum(costs, 0))


def plane_features(scorer: Scorer, records: Records) -> Floats:
    """What records are drawn by: dense features, or else their class scores and GC content."""
    if isinstance(scorer, DenseScorer):
        return scorer.space.measure(records)
    costs = scorer.costs(records)
    bases = records.values
    gc = (bases[:, 1] + bases[:, 2]) / np.maximum(bases.sum(axis=1), 1)
    return np.column_stack([costs.mean(axis=1, keepdims=True) - costs, gc])
