"""Fisher's discriminant on a sparse matrix, by optimal scoring (Hastie, Buja and Tibshirani 1995).

Ridge regression on class contrasts maps each record to a few scores that span the canonical
variates. The rule is then the nearest class centre under the scores' pooled covariance. The
regression is solved for one coefficient per record, so no features x features matrix is formed.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.records import Records
from dnaclass.kmers.blocks import Block, Blocks, BlockWeights
from dnaclass.kmers.contributions import KmerRule
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.facts import SHOWN_FEATURES, FitSummary
from dnaclass.learning.scorer import Candidate, Learner, Scorer, strands_of
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import lazy
from dnaclass.runtime.process import require_memory
from dnaclass.stats.attribution import linear_terms
from dnaclass.stats.rules import MatrixMap, SharedMetricRule


@kernel
def _times(values: Floats, columns: Ints, starts: Ints, rows: Ints, by: Floats, out: Floats) -> int:
    for index in range(len(rows)):
        first, last = starts[rows[index]], starts[rows[index] + 1]
        odd = values[last - 1] * by[columns[last - 1]] if (last - first) % 2 else np.float32(0)
        even = np.float32(0)  # two sums, as each addition waits for the one before
        for at in range(first, last - 1, 2):
            even += values[unsigned(at)] * by[unsigned(columns[unsigned(at)])]
            odd += values[unsigned(at + 1)] * by[unsigned(columns[unsigned(at + 1)])]
        out[index] = even + odd
    return 0


@kernel
def _add_rows(
    values: Floats, columns: Ints, starts: Ints, rows: Ints, by: Floats, out: Floats
) -> int:
    for index in range(len(rows)):
        weight = by[index]
        for at in range(starts[rows[index]], starts[rows[index] + 1]):
            out[unsigned(columns[unsigned(at)])] += weight * values[unsigned(at)]
    return 0


@dataclass
class SparseMatrix:
    """The `rows` of a SciPy CSR array in single precision, which all the folds share."""

    whole: Any
    rows: Ints

    def times(self, dense: Array) -> Array:
        """(width, n) -> (rows, n). Two classes have n = 1, where kernels beat SciPy."""
        if dense.shape[1] == 1:
            whole, out = self.whole, np.empty(len(self.rows), np.float32)
            _times(
                whole.data, whole.indices, whole.indptr, self.rows, dense[:, 0].astype("f4"), out
            )
            return out[:, None]
        return (self.whole @ dense.astype(np.float32, copy=False))[self.rows]  # type: ignore[no-any-return]

    def transposed_times(self, dense: Array) -> Array:
        """(rows, n) -> (width, n)."""
        if dense.shape[1] == 1:
            whole, out = self.whole, np.zeros(self.whole.shape[1], np.float32)
            _add_rows(
                whole.data, whole.indices, whole.indptr, self.rows, dense[:, 0].astype("f4"), out
            )
            return out[:, None]
        spread = np.zeros((self.whole.shape[0], dense.shape[1]), np.float32)
        spread[self.rows] = dense
        return self.whole.T @ spread  # type: ignore[no-any-return]

    def class_sums(self, labels: Ints, classes: int) -> tuple[Array, Array]:
        """Each column's sum in each class, (width, classes), and its sum of squares."""
        squares = np.zeros(self.whole.shape[1])
        for part in row_slices(len(self.rows), self.whole.nnz // self.whole.shape[0]):
            copied = self.whole[self.rows[part]]
            squares += np.bincount(copied.indices, copied.data**2, len(squares))
        return self.transposed_times(labels[:, None] == np.arange(classes)), squares

    def gram(self, emphasis: Floats) -> Floats:
        """X diag(emphasis) X'."""
        columns = (self.whole[self.rows] * np.sqrt(emphasis)).tocsc()
        is_common = np.diff(columns.indptr) > len(self.rows) / 50
        rare, common = columns[:, ~is_common], np.flatnonzero(is_common)
        gram: Floats = (rare @ rare.T).toarray().astype(np.float64)
        for part in row_slices(len(common), len(gram) // 8):
            dense = columns[:, common[part]].toarray()
            gram += dense @ dense.T
        return gram


TOLERANCE = 0.03  # of the residual's size; solving further hardly changes accuracy
_MAX_STEPS = 200
_MAX_GRAM_RECORDS = 3_000
_LEAST_GRAM_CLASSES = 9
_MOST_SCORE_RIDGE = 0.01
_PSEUDO_COUNT = 6
_LEAST_EMPHASIS = 0.2


class OptimalScoring:
    """`labels` belong to the matrix's rows; `blocks` tells which columns have like values."""

    def __init__(self, matrix: SparseMatrix, labels: Ints, classes: int, blocks: Ints) -> None:
        self._matrix, self._labels = matrix, labels
        self.sizes = np.bincount(labels, minlength=classes)
        self._shares = (self.sizes / len(labels)).astype(np.float32)
        self.class_means, squares = matrix.class_sums(labels, classes)
        self.class_means /= np.maximum(self.sizes, 1)
        self._mean = self.class_means @ self._shares
        self._variances = np.maximum(squares / len(labels) - self._mean**2, 0)
        self._emphasis = np.ones(len(squares), np.float32)
        self._solution: Array = np.zeros((2, len(labels), classes - 1), np.float32)
        if classes == 2:
            self._emphasise_by_odds(squares / len(labels), blocks)

    def _emphasise_by_odds(self, mean_squares: Floats, blocks: Ints) -> None:
        """Penalise a column less the more its smoothed counts differ between the two classes."""
        typical = np.bincount(blocks, mean_squares) / (np.bincount(blocks, self._mean) + 1e-12)
        counts = self.class_means * (len(self._labels) / (typical + 1e-12))[blocks, None]
        odds = (counts[:, 0] + _PSEUDO_COUNT) / (counts[:, 1] + _PSEUDO_COUNT)
        self._emphasis[:] = _LEAST_EMPHASIS + np.abs(np.log(odds))

    def separation(self) -> Floats:
        """The share of each column's variance that lies between classes."""
        between = (self.class_means - self._mean[:, None]) ** 2 @ self._shares
        return between / (self._variances + 1e-12)

    def _weights(self, coefficients: Array) -> Array:
        weights = self._matrix.transposed_times(coefficients - coefficients.mean(axis=0))
        weights *= self._emphasis[:, None]
        return weights

    def _scores(self, coefficients: Array) -> Array:
        """The centred Gram matrix times the coefficients, without that matrix."""
        scores = self._matrix.times(self._weights(coefficients))
        return scores - scores.mean(axis=0)  # type: ignore[no-any-return]

    @lazy
    def _gram(self) -> Floats | None:
        """With few records and many classes, one small dense solve beats iterating for each."""
        if len(self._labels) > _MAX_GRAM_RECORDS or len(self.sizes) < _LEAST_GRAM_CLASSES:
            return None
        gram = self._matrix.gram(self._emphasis)
        gram += gram.mean() - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True)
        return gram

    def solve(self, penalty: float, priors: Floats) -> tuple[Floats, SharedMetricRule]:
        """The weights (features, classes - 1) and the rule on the scores.

        The penalty is in units of the records' mean squared distance from their centre. Each
        solution starts from the one before.
        """
        targets = _contrasts(len(self.sizes))[self._labels]
        targets -= targets.mean(axis=0)
        ridge = penalty * max(float(self._emphasis @ self._variances), 1e-6)
        coefficients: Array
        coefficients, scores = self._solution
        if self._gram is None:
            self._conjugate_gradients(targets, ridge, coefficients, scores)
        else:
            coefficients = np.linalg.solve(self._gram + ridge * np.eye(len(targets)), targets)
            scores = self._gram @ coefficients
        weights = self._weights(coefficients)
        return weights, self._rule(weights, scores, penalty, priors)

    def _conjugate_gradients(
        self, targets: Array, ridge: float, coefficients: Array, scores: Array
    ) -> None:
        """Solve (Gram + ridge) coefficients = targets in place, from where they stand."""
        residual = targets - scores - ridge * coefficients
        direction, size = residual.copy(), (residual**2).sum(axis=0)
        enough = TOLERANCE**2 * (targets**2).sum(axis=0)
        for _ in range(_MAX_STEPS):
            if (size <= enough).all():
                break
            moved = self._scores(direction)
            step = size / ((direction * (moved + ridge * direction)).sum(axis=0) + 1e-30)
            coefficients += step * direction
            scores += step * moved
            residual -= step * (moved + ridge * direction)
            size, before = (residual**2).sum(axis=0), size
            direction = residual + size / (before + 1e-30) * direction

    def _rule(
        self, weights: Floats, scores: Floats, penalty: float, priors: Floats
    ) -> SharedMetricRule:
        centres = np.zeros((len(self.sizes), scores.shape[1]))
        np.add.at(centres, self._labels, scores / self.sizes[self._labels, None])
        residuals = scores - centres[self._labels]
        # Training scores can be nearly perfect, so their covariance needs a ridge of its own.
        within = residuals.T @ residuals / len(scores)
        within += min(penalty, _MOST_SCORE_RIDGE) * np.eye(len(within))
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        with np.errstate(divide="ignore"):
            offsets = np.where(self.sizes > 0, -2 * np.log(priors / priors.max()), np.inf)
        origin = self._mean.astype(np.float64) @ weights
        return SharedMetricRule(origin, MatrixMap(whitening.copy()), centres @ whitening, offsets)


def _contrasts(classes: int) -> Floats:
    """Helmert's orthonormal contrasts: the class indicators, less their redundant direction."""
    steps = np.arange(1, classes)
    matrix = np.triu(np.ones((classes, classes - 1)))
    matrix[steps, steps - 1] = -steps
    return (matrix / np.sqrt(steps * (steps + 1))).astype(np.float32)  # type: ignore[no-any-return]


PENALTIES = (9.0, 3.0, 1.0, 0.3, 0.03)
MAX_ENTRIES = 200_000_000
MAX_FEATURES_BY_CLASSES = 32_000_000
_BYTES_PER_ENTRY, _BYTES_PER_CELL = 8, 40  # the latter for the folds that are solved at once
_REMEDY = "Use shorter words, fewer patterns or --auto."
_REMEMBERED_FOLDS = 5
_PRICE = 0.08  # several look-ups a base, where `bayes` makes one

# The patterns read the same backward, so one column serves a word and its reverse complement.
_GAPPED = (
    "11 1111 1110111 111010111 11111111 111101111 1110110111 1101111011 1111001111 11011011011"
)
_MOST_CLASSES_GAPPED = 8
_BY_POSITION = [(1, 1), (2, 1), (3, 1), (4, 3), (5, 6), (2, 0), (4, 0), (6, 0)]
_LONGEST_BY_POSITION = 2_000
_WITHOUT_POSITIONS = [Block("11"), Block("1111"), Block("111111")]


@dataclass
class BlockScorer(Scorer, tag="ridge", keys="weights rule"):
    weights: BlockWeights
    rule: SharedMetricRule

    def __post_init__(self) -> None:
        self.strand, self.width = self.weights.blocks.strand, len(self.rule.offsets)

    def __str__(self) -> str:
        return str(self.weights.blocks)

    def tally(self, records: Records) -> Floats:
        """Blocks have unit length, so several records give the mean of theirs, by length."""
        points, has_kmers = self.weights.project(records.letters)
        shares = (records.lengths * has_kmers)[:, None]
        return np.hstack([points * shares, shares])

    def costs_of(self, tally: Floats) -> Floats:
        return self.rule.costs(tally[:, :-1] / np.where(tally[:, -1:] > 0, tally[:, -1:], np.nan))

    @lazy
    def _slopes(self) -> Floats:
        return self.weights.weights @ linear_terms(self.rule)

    def kmer_rules(self) -> list[KmerRule]:
        return [KmerRule(self.weights.blocks, self.weights.row_of_column, self._slopes, 1, True)]


class _Problem:
    """The examples' features, which learners with different penalties share."""

    def __init__(self, blocks: Blocks, data: TrainingSet) -> None:
        from scipy.sparse import csr_array

        self.blocks, self.data = blocks, data
        share = min(1, MAX_ENTRIES / (data.bases * blocks.entries_per_base()))
        entries = int(share * data.bases * blocks.entries_per_base())
        require_memory(_BYTES_PER_ENTRY * entries, f"fisher on {blocks}", _REMEDY)
        examples = data.drawn(int(share * data.count))
        labels, folds = examples.labels, examples.folds
        values, columns, starts = blocks.matrix(examples.records.letters)
        renumbered = np.zeros(blocks.edges[-1], np.int32)
        for part in row_slices(len(columns), 1):
            renumbered[columns[part]] = 1
        self.vocabulary = np.flatnonzero(renumbered).astype(np.int32)
        if len(self.vocabulary) * len(data.classes) > MAX_FEATURES_BY_CLASSES:
            raise TooLargeError(
                f"{len(self.vocabulary):,} features and {len(data.classes):,} classes pass the "
                f"limit of {MAX_FEATURES_BY_CLASSES:,} cells for fisher. Use --auto."
            )
        cells = len(self.vocabulary) * len(data.classes)
        require_memory(_BYTES_PER_CELL * cells, f"fisher on {blocks}", _REMEDY)
        renumbered[self.vocabulary] = np.arange(len(self.vocabulary))
        for part in row_slices(len(columns), 1):
            columns[part] = renumbered[columns[part]]
        matrix = csr_array((values, columns, starts), (len(labels), len(self.vocabulary)))
        block_of_column = blocks.locate(self.vocabulary)[0]

        @lru_cache(_REMEMBERED_FOLDS)  # each solves the next penalty from the one before
        def scoring(without: int | None) -> OptimalScoring:
            used = np.flatnonzero(folds != without)
            kept = SparseMatrix(matrix, used)
            return OptimalScoring(kept, labels[used], len(data.classes), block_of_column)

        self.scoring, self.count = scoring, len(labels)


class BlockLearner(Learner):
    depends_on_length = True
    options_used = frozenset(["prior", "shrinkage"])

    def __init__(self, problem: _Problem, penalty: float) -> None:
        self.methods, self._problem, self._penalty = ["fisher"], problem, penalty

    def fit(self, without: int | None) -> dict[str, Scorer]:
        problem = self._problem
        weights, rule = problem.scoring(without).solve(self._penalty, problem.data.priors)
        return {
            "fisher": BlockScorer(BlockWeights(problem.blocks, problem.vocabulary, weights), rule)
        }

    def summary(self) -> FitSummary:
        problem, penalty = self._problem, self._penalty
        scoring = problem.scoring(None)
        separation = scoring.separation()
        top = np.argsort(-separation, kind="stable")[:SHOWN_FEATURES]
        names = problem.blocks.names(problem.vocabulary[top]).strings()
        summary = FitSummary.of_kmers(names, separation[top], scoring.class_means[top].T)
        summary.shrinkage["ridge"] = weight = penalty / (1 + penalty)
        problem.data.note(f"Shrinkage of fisher: {weight:.3g} (a ridge penalty of {penalty:.3g}).")
        if (count := problem.count) < problem.data.count:
            problem.data.note(
                f"To stay within memory, fisher was fitted on a random {count:,} records."
            )
        return summary


def _learners(blocks: Blocks, data: TrainingSet) -> list[Learner]:
    problem, shrinkage = _Problem(blocks, data), data.options.shrinkage
    if shrinkage is None:
        return [BlockLearner(problem, penalty) for penalty in PENALTIES]
    weight = min(max(shrinkage, 1e-6), 0.999)
    return [BlockLearner(problem, weight / (1 - weight))]


def _candidate(blocks: Blocks, price: float = _PRICE) -> Candidate:
    return Candidate(
        "fisher", str(blocks), partial(_learners, blocks), price, blocks.length or None
    )


def _named_blocks(data: TrainingSet) -> tuple[list[Block], list[Block]]:
    """Words too long for most of them to occur in training get short ones to fall back on."""
    options = data.options
    patterns = ["1" * k for k in options.ks] + options.patterns
    if patterns and data.bases < 4 ** min(pattern.count("1") for pattern in patterns):
        patterns = [*dict.fromkeys(["1", "1111", *patterns])]
    free = [Block(pattern) for pattern in patterns]
    return free, [Block("1" * k, bin) for k, bin in options.binned_ks]


def check_size(method: str, data: TrainingSet) -> None:
    free, binned = _named_blocks(data)
    if binned and not data.common_length:
        raise DnaclassError(
            "--positional needs training records of one length. Align and trim them (gaps do "
            "not count), or leave it out."
        )
    strand = data.options.strand or "both"
    blocks = Blocks(binned + free, "forward" if binned else strand, data.common_length or 0)
    if data.bases * blocks.entries_per_base() > MAX_ENTRIES:
        raise TooLargeError(
            f"fisher holds its features in memory, and {data.bases:,} bases of {blocks} pass "
            f"the limit of {MAX_ENTRIES:,} words. Use fewer patterns, --subset or --auto."
        )


def named(methods: list[str], data: TrainingSet) -> list[Candidate]:
    free, binned = _named_blocks(data)
    found = [
        _candidate(Blocks(free or _WITHOUT_POSITIONS, strand), price)
        for strand, price in strands_of(data.options)
    ]
    if binned:
        found.append(_candidate(Blocks(binned + free, "forward", data.common_length or 0)))
    return found


def candidates(data: TrainingSet) -> list[Candidate]:
    strand, length = data.options.strand or "both", data.common_length or 0
    tried = [Blocks([Block("1" * k) for k in (1, 4, 8)], strand)]
    if len(data.classes) <= _MOST_CLASSES_GAPPED:
        tried.append(Blocks([Block(pattern) for pattern in _GAPPED.split()], strand))
    # Fragments start anywhere, so their positions mean nothing.
    is_aligned = not data.fragment_length and data.options.strand != "both"
    if is_aligned and 0 < length <= _LONGEST_BY_POSITION:
        tried.append(Blocks([Block("1" * k, bin) for k, bin in _BY_POSITION], "forward", length))
    return [_candidate(blocks) for blocks in tried]
