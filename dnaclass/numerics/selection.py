"""Choose columns: drop those that others determine, and keep the best by Wilks' lambda."""

import numpy as np

from dnaclass.numerics.moments import Scatter
from dnaclass.runtime.arrays import Ints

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
