"""Distances under a large whitening matrix, in single precision.

BLAS will not do: on some processors it rounds such a row by its place among the others.
"""

from functools import partial

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.kernel import kernel

TILE = 1024  # records at a time, so that their features stay in the cache
_SIDE = 4  # of the blocks of the matrix that stay in registers


def by_feature(rows: Floats) -> Floats:
    """(records, features) -> (features, records), with zero features to fill the last block."""
    count, width = rows.shape
    columns = np.zeros((width + -width % _SIDE, count), np.float32)
    columns[:width] = rows.T
    return columns


class Distance:
    """x -> |(x - centre) W|^2."""

    def __init__(self, matrix: Floats, centre: Floats) -> None:
        matrix = np.pad(matrix, [(0, -size % _SIDE) for size in matrix.shape])
        strips = matrix.reshape(len(matrix), -1, _SIDE).swapaxes(0, 1)
        self._strips = np.ascontiguousarray(strips)
        # A whitening matrix is triangular, so each strip of columns ends in zero rows.
        self._heights = (strips.any(axis=2) * np.arange(1, len(matrix) + 1)).max(axis=1)
        self._starts = (-centre @ matrix[: len(centre)]).astype(np.float32).reshape(-1, _SIDE)

    def squared(self, columns: Floats) -> Floats:
        """One for each record of `by_feature`."""
        count = columns.shape[1]
        distances, sums = np.zeros(count), np.empty((_SIDE, count), np.float32)
        _add_squares(columns, self._strips, self._heights, self._starts, sums, distances)
        return distances


@partial(kernel, weight=100)
def _add_squares(
    columns: Floats, strips: Floats, heights: Ints, starts: Floats, sums: Floats, distances: Floats
) -> int:
    """The loops over records are innermost, as those are what the compiler vectorises."""
    for strip in range(len(strips)):
        for column in range(_SIDE):
            for record in range(len(distances)):
                sums[column, record] = starts[strip, column]
        for top in range(0, heights[strip], _SIDE):
            x, w = columns[top:], strips[strip, top:]
            for record in range(len(distances)):
                a, b, c, d = sums[0, record], sums[1, record], sums[2, record], sums[3, record]
                for row in range(_SIDE):
                    value = x[row, record]
                    a, b = a + value * w[row, 0], b + value * w[row, 1]
                    c, d = c + value * w[row, 2], d + value * w[row, 3]
                sums[0, record], sums[1, record], sums[2, record], sums[3, record] = a, b, c, d
        for record in range(len(distances)):
            a, b, c, d = sums[0, record], sums[1, record], sums[2, record], sums[3, record]
            distances[record] += a * a + b * b + (c * c + d * d)
    return 0
