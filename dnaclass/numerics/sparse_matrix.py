"""Products with some rows of a sparse matrix. SciPy's must copy each fold's rows: training with
them took up to 23% more time and 77% more memory.
"""

from dataclasses import dataclass, replace

import numpy as np

from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices
from dnaclass.runtime.kernel import kernel, unsigned

_FEW = 16  # up to this many columns go four at a time; more go to vector instructions


@dataclass
class SparseMatrix:
    """The `rows` of a compressed sparse row matrix, in single precision."""

    values: Floats
    columns: Ints
    starts: Ints
    width: int
    rows: Ints

    def restricted(self, rows: Ints) -> "SparseMatrix":
        return replace(self, rows=rows)

    def times(self, dense: Array) -> Array:
        """(width, n) -> (rows, n)."""
        padded = _padded(dense)
        out = np.zeros((len(self.rows), padded.shape[1]), np.float32)
        _times(self.values, self.columns, self.starts, self.rows, padded, out)
        return out[:, : dense.shape[1]]

    def transposed_times(self, dense: Array) -> Array:
        """(rows, n) -> (width, n)."""
        padded = _padded(dense)
        out = np.zeros((self.width, padded.shape[1]), np.float32)
        _transposed_times(self.values, self.columns, self.starts, self.rows, padded, out)
        return np.ascontiguousarray(out[:, : dense.shape[1]])

    def class_sums(self, labels: Ints, classes: int) -> tuple[Array, Array]:
        """Each column's sum in each class, (width, classes), and its sum of squares."""
        sums, squares = np.zeros((self.width, classes), np.float32), np.zeros(self.width)
        _class_sums(self.values, self.columns, self.starts, self.rows, labels, sums, squares)
        return sums, squares

    def gram(self, emphasis: Floats) -> Floats:
        """X diag(emphasis) X'."""
        from scipy.sparse import csr_array

        whole = csr_array(
            (self.values, self.columns, self.starts), (len(self.starts) - 1, self.width)
        )
        columns = (whole[self.rows] * np.sqrt(emphasis)).tocsc()
        is_common = np.diff(columns.indptr) > len(self.rows) / 50
        rare, common = columns[:, ~is_common], np.flatnonzero(is_common)
        gram: Floats = (rare @ rare.T).toarray().astype(np.float64)
        for part in row_slices(len(common), len(gram) // 8):
            dense = columns[:, common[part]].toarray()
            gram += dense @ dense.T
        return gram


def _padded(dense: Array) -> Array:
    count = dense.shape[1]
    if 1 < count <= _FEW and count % 4:
        dense = np.pad(dense, [(0, 0), (0, -count % 4)])
    return np.ascontiguousarray(dense, np.float32)


@kernel
def _times(
    values: Floats, columns: Ints, starts: Ints, rows: Ints, dense: Floats, out: Floats
) -> int:
    count = dense.shape[1]
    for index in range(len(rows)):
        first, last = starts[rows[index]], starts[rows[index] + 1]
        if count == 1:
            a = b = np.float32(0)  # two sums, as each addition waits for the one before
            for at in range(first, last - 1, 2):
                a += values[unsigned(at)] * dense[unsigned(columns[unsigned(at)]), 0]
                b += values[unsigned(at + 1)] * dense[unsigned(columns[unsigned(at + 1)]), 0]
            if (last - first) % 2:
                a += values[last - 1] * dense[columns[last - 1], 0]
            out[index, 0] = a + b
        elif count <= _FEW:
            for j in range(0, count, 4):
                a = b = c = d = np.float32(0)
                for at in range(first, last):
                    value, column = values[unsigned(at)], unsigned(columns[unsigned(at)])
                    a += value * dense[column, unsigned(j)]
                    b += value * dense[column, unsigned(j + 1)]
                    c += value * dense[column, unsigned(j + 2)]
                    d += value * dense[column, unsigned(j + 3)]
                out[index, j], out[index, j + 1], out[index, j + 2], out[index, j + 3] = a, b, c, d
        else:
            for at in range(first, last):
                value, column = values[at], unsigned(columns[at])
                for j in range(count):
                    out[index, j] += value * dense[column, j]
    return 0


@kernel
def _transposed_times(
    values: Floats, columns: Ints, starts: Ints, rows: Ints, dense: Floats, out: Floats
) -> int:
    count = dense.shape[1]
    for index in range(len(rows)):
        first, last = starts[rows[index]], starts[rows[index] + 1]
        if count == 1:
            a = dense[index, 0]
            for at in range(first, last):
                out[unsigned(columns[unsigned(at)]), 0] += a * values[unsigned(at)]
        elif count <= _FEW:
            for j in range(0, count, 4):
                a, b = dense[index, j], dense[index, j + 1]
                c, d = dense[index, j + 2], dense[index, j + 3]
                for at in range(first, last):
                    value, column = values[unsigned(at)], unsigned(columns[unsigned(at)])
                    out[column, unsigned(j)] += a * value
                    out[column, unsigned(j + 1)] += b * value
                    out[column, unsigned(j + 2)] += c * value
                    out[column, unsigned(j + 3)] += d * value
        else:
            for at in range(first, last):
                value, column = values[at], unsigned(columns[at])
                for j in range(count):
                    out[column, j] += value * dense[index, j]
    return 0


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
