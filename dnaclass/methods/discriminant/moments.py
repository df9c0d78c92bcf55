"""Class counts, means and scatter matrices that merge batch by batch, and the columns to keep.

Merging uses the centred update of Chan, Golub and LeVeque, so no large sums are subtracted.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints


class Scatter:
    """The sum of r r' over residual rows r.

    While there are fewer rows than features it keeps the rows, which are smaller than their
    features x features matrix and give its eigenvectors far more cheaply.
    """

    def __init__(self, width: int, parts: Iterable["Scatter"] = ()) -> None:
        self.width = width
        self._matrix: Floats | None = None
        self._blocks: list[Floats] = [np.empty((0, width))]
        self._row_count = 0
        for part in parts:
            self.add(part)

    @classmethod
    def of(cls, matrix: Floats) -> "Scatter":
        scatter = cls(len(matrix))
        scatter._matrix = matrix
        return scatter

    @property
    def is_wide(self) -> bool:
        return self._matrix is None

    def add_rows(self, rows: Floats) -> None:
        if not len(rows):
            return
        self._blocks.append(rows)
        self._row_count += len(rows)
        if self._row_count >= self.width:
            self.multiply_out()

    def multiply_out(self) -> None:
        self._matrix = self.matrix()
        self._blocks, self._row_count = self._blocks[:1], 0

    def add(self, other: "Scatter") -> None:
        if other._matrix is not None:
            self._matrix = other._matrix if self._matrix is None else self._matrix + other._matrix
        self.add_rows(other.rows())

    def rows(self) -> Floats:
        if len(self._blocks) > 2:
            self._blocks = [self._blocks[0], np.concatenate(self._blocks)]
        return self._blocks[-1]

    def matrix(self) -> Floats:
        rows = self.rows()
        return rows.T @ rows if self._matrix is None else self._matrix + rows.T @ rows

    def among(self, columns: Ints) -> Floats:
        """The matrix over some columns."""
        rows = self.rows() if len(columns) == self.width else self.rows()[:, columns]
        if self._matrix is None:
            return rows.T @ rows
        is_all = len(columns) == self.width
        return rows.T @ rows + (self._matrix if is_all else self._matrix[np.ix_(columns, columns)])

    def diagonal(self) -> Floats:
        rows = self.rows()
        squares: Floats = np.einsum("ij,ij->j", rows, rows)
        return squares if self._matrix is None else squares + self._matrix.diagonal()

    def column(self, index: int) -> Floats:
        rows = self.rows()
        products: Floats = rows[:, index] @ rows
        return products if self._matrix is None else products + self._matrix[index]


class Moments:
    """With `separate`, one scatter for each class; otherwise only their sum."""

    def __init__(self, classes: int, width: int, separate: bool) -> None:
        self.counts = np.zeros(classes)
        self.means = np.zeros((classes, width))
        self.separate = separate
        # Made as classes appear: a batch must not pay for the thousands that it lacks.
        self.scatters = defaultdict[int, Scatter](lambda: Scatter(width))

    def empty_like(self) -> "Moments":
        return Moments(len(self.means), self.means.shape[1], self.separate)

    def add(self, features: Floats, labels: Ints, weights: Floats | None = None) -> "Moments":
        """Take in features of shape (records, width). Weights must be positive."""
        if not len(labels):
            return self
        order = np.argsort(labels, kind="stable")
        classes, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        rows = features[order]
        mass = np.ones((len(rows), 1)) if weights is None else weights[order, None]
        counts = np.add.reduceat(mass[:, 0], starts)
        means = np.add.reduceat(rows if weights is None else rows * mass, starts) / counts[:, None]
        rows -= np.repeat(means, sizes, axis=0)
        if weights is not None:
            rows *= np.sqrt(mass)
        if self.separate:
            for label, start, size in zip(classes.tolist(), starts, sizes, strict=True):
                self.scatters[label].add_rows(rows[start : start + size].copy())
        else:
            self.scatters[0].add_rows(rows)
        self._shift(classes, counts, means)
        return self

    def merge(self, other: "Moments") -> None:
        for label, theirs in other.scatters.items():
            self.scatters[label].add(theirs)
        classes = np.flatnonzero(other.counts)
        self._shift(classes, other.counts[classes], other.means[classes])

    def _shift(self, classes: Ints, counts: Floats, means: Floats) -> None:
        before = self.counts[classes]
        share = counts / (before + counts)
        gaps = means - self.means[classes]
        self.counts[classes] += counts
        self.means[classes] += gaps * share[:, None]
        rows = (gaps * np.sqrt(before * share)[:, None])[before > 0]
        if self.separate:
            for label, row in zip(classes[before > 0].tolist(), rows, strict=True):
                self.scatters[label].add_rows(row[None])
        else:
            self.scatters[0].add_rows(rows)

    @property
    def grand_mean(self) -> Floats:
        return self.counts @ self.means / self.counts.sum()  # type: ignore[no-any-return]

    def within(self) -> Scatter:
        return Scatter(self.means.shape[1], map(self.scatters.__getitem__, sorted(self.scatters)))

    def between(self) -> Scatter:
        scatter = Scatter(self.means.shape[1])
        scatter.add_rows((self.means - self.grand_mean) * np.sqrt(self.counts)[:, None])
        return scatter


_ROUNDING = 1e-13


class _Residuals:
    """What is left of each column's scatter after regression on the columns taken so far."""

    def __init__(self, scatter: Scatter, most: int) -> None:
        self._scatter = scatter
        self._factor = np.empty((most, scatter.width))  # rows of a growing Cholesky factor
        self._taken = 0
        self.left = scatter.diagonal()
        self.noise = _ROUNDING * self.left

    def take(self, column: int) -> None:
        if self.left[column] <= self.noise[column]:
            return
        factor = self._factor[: self._taken]
        row = (self._scatter.column(column) - factor[:, column] @ factor) / self.left[column] ** 0.5
        self._factor[self._taken] = row
        self._taken += 1
        self.left = np.maximum(self.left - row**2, 0)


def independent_columns(within: Scatter, total: Scatter, columns: Ints, tolerance: float) -> Ints:
    """Those of `columns` that are no linear function of earlier ones."""
    residuals = _Residuals(total, len(columns))
    least = tolerance**2 * within.diagonal() + residuals.noise
    kept = []
    for column in columns:
        if residuals.left[column] > least[column]:
            residuals.take(column)
            kept.append(column)
    return np.array(kept, np.int64)


def forward_selection(
    within: Scatter, total: Scatter, columns: Ints, count: int
) -> list[tuple[int, float]]:
    """Up to `count` columns in order of entry, each with det(within) / det(total) so far."""
    count = min(count, len(columns))
    inside, overall = _Residuals(within, count), _Residuals(total, count)
    steps, wilks = [], 1.0
    for _ in range(count):
        columns = columns[overall.left[columns] > 1e3 * overall.noise[columns]]
        if not len(columns):
            break
        ratios = inside.left[columns] / overall.left[columns]
        best = int(columns[np.argmin(ratios)])
        wilks *= float(ratios.min())
        steps.append((best, wilks))
        inside.take(best)
        overall.take(best)
    return steps
