"""Learn Fisher's rule on sparse blocks, from a matrix held in memory."""

from collections.abc import Iterable, Iterator

import numpy as np

from dnaclass.classifiers import BlockScorer, ByLengthScorer, Scorer
from dnaclass.errors import TooLargeError
from dnaclass.families.anatomy import Anatomy
from dnaclass.features.blocks import Blocks, BlockWeights
from dnaclass.features.examples import Examples
from dnaclass.numerics.optimal_scoring import OptimalScoring
from dnaclass.numerics.sparse_matrix import SparseMatrix
from dnaclass.runtime.arrays import Flags, Floats, row_slices
from dnaclass.training.learner import SHOWN_FEATURES, Fitted, Learner, calls_of, costs_in_slices

PENALTIES = (9.0, 3.0, 1.0, 0.3, 0.03)
MAX_ENTRIES = 200_000_000
MAX_FEATURES_BY_CLASSES = 32_000_000
_PENALTY_WITH_NO_EVIDENCE = 1.0
_LEAST_RECORDS_TO_CHOOSE = 50


def check_entries(blocks: Blocks, bases: int) -> None:
    if bases * blocks.entries_per_base() > MAX_ENTRIES:
        raise TooLargeError(
            f"fisher holds its features in memory, and {bases:,} bases of {blocks} pass the limit "
            f"of {MAX_ENTRIES:,} words. Use fewer patterns, --subset, --method bayes or --auto."
        )


class BlockLearner(Learner):
    """With no penalty given, each fit chooses its own on a fifth of its records."""

    left_out = False  # whether the examples are only a sample of the training set

    def __init__(
        self, blocks: Blocks, examples: Examples, priors: Floats, penalty: float | None
    ) -> None:
        self.methods, self.blocks, self.penalty = ["fisher"], blocks, penalty
        self._examples, self._priors = examples, priors
        values, columns, starts = blocks.matrix(examples.records.letters)
        renumbered = np.zeros(blocks.edges[-1], np.int32)
        for part in row_slices(len(columns), 1):
            renumbered[columns[part]] = 1
        self._vocabulary = np.flatnonzero(renumbered).astype(np.int32)
        if len(self._vocabulary) * len(priors) > MAX_FEATURES_BY_CLASSES:
            raise TooLargeError(
                f"{len(self._vocabulary):,} features and {len(priors):,} classes pass the limit of "
                f"{MAX_FEATURES_BY_CLASSES:,} cells for fisher. Use --method bayes."
            )
        renumbered[self._vocabulary] = np.arange(len(self._vocabulary))
        for part in row_slices(len(columns), 1):
            columns[part] = renumbered[columns[part]]
        rows = np.arange(len(examples))
        self._matrix = SparseMatrix(values, columns, starts, len(self._vocabulary), rows)
        self._block_of_column = blocks.locate(self._vocabulary)[0]

    def _scoring(self, used: Flags) -> OptimalScoring:
        matrix, labels = self._matrix.restricted(np.flatnonzero(used)), self._examples.labels[used]
        return OptimalScoring(matrix, labels, len(self._priors), self._block_of_column)

    def _scorers(self, scoring: OptimalScoring, penalties: Iterable[float]) -> Iterator[Scorer]:
        for weights, rule in scoring.path(penalties, self._priors):
            yield BlockScorer(BlockWeights(self.blocks, self._vocabulary, weights), rule)

    def path(self, used: Flags, penalties: Iterable[float] = PENALTIES) -> Iterator[Scorer]:
        """A scorer for each penalty, each solved from the one before."""
        yield from self._scorers(self._scoring(used), penalties)

    def _penalty_for(self, used: Flags) -> float:
        if self.penalty is not None:
            return self.penalty
        if used.sum() < _LEAST_RECORDS_TO_CHOOSE:
            return _PENALTY_WITH_NO_EVIDENCE
        examples = self._examples
        aside = used & (examples.chance_folds(5) == 0)
        if not aside.any() or aside.sum() > used.sum() / 2:
            return _PENALTY_WITH_NO_EVIDENCE
        judges = examples[aside]
        right = [
            np.sum(calls_of(costs_in_slices(scorer, judges.records)) == judges.labels)
            for scorer in self.path(used & ~aside)
        ]
        return PENALTIES[np.argmax(right)]

    def fit_without(self, fold: int) -> dict[str, Scorer]:
        used = self._examples.folds != fold
        return {"fisher": next(self._scorers(self._scoring(used), [self._penalty_for(used)]))}

    def fit_all(self) -> Fitted:
        used = np.ones(len(self._examples), np.bool_)
        scoring, penalty = self._scoring(used), self._penalty_for(used)
        separation = scoring.separation()
        top = np.argsort(-separation, kind="stable")[:SHOWN_FEATURES]
        names = [self.blocks.name(column) for column in self._vocabulary[top]]
        anatomy = Anatomy.of_words(names, separation[top], scoring.class_means[top].T)
        anatomy.shrinkage["ridge"] = weight = penalty / (1 + penalty)
        notes = [f"Shrinkage of fisher: {weight:.3g} (a ridge penalty of {penalty:.3g})."]
        if self.left_out:
            notes.append(
                f"To stay within memory, fisher was fitted on a random {len(used):,} records."
            )
        return Fitted({"fisher": next(self._scorers(scoring, [penalty]))}, anatomy, notes)


class ByLengthLearner(Learner):
    """A specialist for some lengths, with another learner for the rest."""

    def __init__(self, lengths: tuple[int, int], specialist: Learner, otherwise: Learner) -> None:
        self.methods, self.can_fit_in_parallel = specialist.methods, otherwise.can_fit_in_parallel
        self.special_lengths = self._lengths = lengths
        self._specialist, self._otherwise = specialist, otherwise

    def _joined(self, one: dict[str, Scorer], two: dict[str, Scorer]) -> dict[str, Scorer]:
        return {self.methods[0]: ByLengthScorer(*self._lengths, *one.values(), *two.values())}

    def fit_without(self, fold: int) -> dict[str, Scorer]:
        return self._joined(self._specialist.fit_without(fold), self._otherwise.fit_without(fold))

    def fit_all(self) -> Fitted:
        one, two = self._specialist.fit_all(), self._otherwise.fit_all()
        return Fitted(self._joined(one.scorers, two.scorers), one.anatomy, one.notes)
