"""Fisher's discriminant on a sparse matrix, by optimal scoring (Hastie, Buja and Tibshirani 1995).

Ridge regression on class contrasts maps each record to a few scores that span the canonical
variates. The rule is then the nearest class centre under the scores' pooled covariance. The
regression is solved for one coefficient per record, so no features x features matrix is formed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import lazy
from dnaclass.stats.rules import MatrixMap, SharedMetricRule


@dataclass
class SparseMatrix:
    """The `rows` of a SciPy CSR array in single precision, which all the folds share."""

    whole: Any
    rows: Ints

    def times(self, dense: Array) -> Array:
        """(width, n) -> (rows, n)."""
        return (self.whole @ dense.astype(np.float32, copy=False))[self.rows]  # type: ignore[no-any-return]

    def transposed_times(self, dense: Array) -> Array:
        """(rows, n) -> (width, n)."""
        spread = np.zeros((self.whole.shape[0], dense.shape[1]), np.float32)
        spread[self.rows] = dense
        return self.whole.T @ spread  # type: ignore[no-any-return]

    def class_sums(self, labels: Ints, classes: int) -> tuple[Array, Array]:
        """Each column's sum in each class, (width, classes), and its sum of squares."""
        whole, width = self.whole, self.whole.shape[1]
        sums, squares = np.zeros((width, classes), np.float32), np.zeros(width)
        _class_sums(whole.data, whole.indices, whole.indptr, self.rows, labels, sums, squares)
        return sums, squares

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


@kernel
def _class_sums(
    values: Floats,
    columns: Ints,
    starts: Ints,
    rows: Ints,
    labels: Ints,
    sums: Floats,
    squares: Floats,
) -> int:
    for index in range(len(rows)):
        for at in range(starts[rows[index]], starts[rows[index] + 1]):
            value, column = values[unsigned(at)], unsigned(columns[unsigned(at)])
            sums[column, unsigned(labels[index])] += value
            squares[column] += value * value
    return 0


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
