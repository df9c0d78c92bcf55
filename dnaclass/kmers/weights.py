"""A table of weights for each k-mer. A linear score is a sum of look-ups along the sequence."""

import numpy as np

from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import STRETCH, read_kmers, reverse_complement, rows_of_kmers
from dnaclass.runtime.arrays import Bytes, Floats, Ints, inlined, prefetch, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle

_WIDE = 24  # from this many columns on, adding whole rows with vector instructions wins
_COUNT_FIRST = 4  # a record with this many k-mers for each row is quicker to count than to look up
_NO_ROWS = np.empty(0, np.int32)


@bundle
class WeightTable:
    """Weights are whole numbers, so that a sum is exact in any order and on either strand."""

    k: int
    weights: Ints  # (rows, columns); the last row is zeros, for no k-mer and unknown k-mers
    row_of_kmer: Ints  # 4**k + 1 entries, or none if the row is the k-mer itself
    is_folded: bool = False  # instead, the rows are those of `folded_kmers`

    @classmethod
    def of_vocabulary(cls, k: int, both_strands: bool, kmers: Ints, weights: Ints) -> "WeightTable":
        """`weights` has a row for each of `kmers`, and then the row of zeros."""
        if len(weights) != len(kmers) + 1:
            raise ValueError("the weights do not match the k-mers")
        if both_strands and k % 2 and 2 * len(kmers) == 4**k and (kmers == folded_kmers(k)).all():
            return cls(k, weights, _NO_ROWS, is_folded=True)
        return cls(k, weights, rows_of_kmers(kmers, k, both_strands))

    @classmethod
    def rounded(cls, k: int, weights: Floats) -> tuple["WeightTable", Floats]:
        """A table for real weights of shape (4**k, columns), and each column's unit."""
        units = np.abs(weights).max(axis=0) / 2**30
        units[units == 0] = 1
        whole = np.zeros((len(weights) + 1, len(units)), np.int32)
        whole[:-1] = np.rint(weights / units)
        return cls(k, whole, _NO_ROWS), units

    def sums(self, sequences: Texts) -> Floats:
        """Shape (records, columns + 1): each column's sum, then the number of k-mers summed."""
        rows, columns = self.weights.shape
        any_long = sequences.sizes.max(initial=0) > _COUNT_FIRST * rows
        sums = np.zeros((len(sequences), columns + 1))
        _sum_weights(
            sequences.data, sequences.starts, sequences.ends, self.k, self.row_of_kmer,
            self.is_folded, self.weights, np.empty(STRETCH, np.int32),
            np.zeros(rows * any_long, np.int32), np.empty(columns, f"i{2 * self.weights.itemsize}"),
            sums,
        )  # fmt: skip
        return sums


def folded_kmers(k: int) -> Ints:
    """For odd k, one of each k-mer and its reverse complement: that with A or C in the middle.

    Their rows can be worked out, which spares a table too large for the cache a second miss.
    """
    rows = np.arange(4**k // 2, dtype=np.int32)
    rows += rows >> k << k
    return rows


@inlined
def _folded_row(kmer: int, k: int) -> int:
    other = reverse_complement(kmer, k)
    kmer = other if kmer >> k & 1 else kmer
    return kmer >> k + 1 << k | kmer & (1 << k) - 1


@kernel
def _sum_weights(
    data: Bytes, starts: Ints, ends: Ints, k: int, row_of_kmer: Ints, is_folded: int,
    weights: Ints, rows: Ints, counts: Ints, partial: Ints, sums: Floats,
) -> int:  # fmt: skip
    for record in range(len(starts)):
        counts_first = ends[record] - starts[record] > _COUNT_FIRST * len(weights)
        kmer, run, total = 0, 0, 0
        for start in range(starts[record], ends[record], STRETCH):
            stop = min(start + STRETCH, ends[record])
            count, broken, kmer, run = read_kmers(data, start, stop, k, kmer, run, rows)
            if len(row_of_kmer):
                for index in range(count):
                    rows[index] = row_of_kmer[unsigned(rows[index])]
                    prefetch(weights, rows[index])
            elif is_folded:
                for index in range(count):
                    rows[index] = _folded_row(rows[index], k)
                    prefetch(weights, rows[index])
            total += count - broken
            if counts_first:
                for index in range(count):
                    counts[unsigned(rows[index])] += 1
            elif weights.shape[1] >= _WIDE:
                _add_rows(weights, rows, count, partial, sums, record)
            else:
                _add_columns(weights, rows, count, sums, record)
        if counts_first:
            _add_counted(weights, counts, sums, record)
        sums[record, weights.shape[1]] = total
    return 0


@inlined
def _add_rows(
    weights: Ints, rows: Ints, count: int, partial: Ints, sums: Floats, record: int
) -> None:
    for column in range(len(partial)):
        partial[column] = 0
    for index in range(0, count - 3, 4):
        a, b = unsigned(rows[index]), unsigned(rows[index + 1])
        c, d = unsigned(rows[index + 2]), unsigned(rows[index + 3])
        for column in range(len(partial)):
            partial[column] += (np.int64(weights[a, column]) + weights[b, column]) + (
                np.int64(weights[c, column]) + weights[d, column]
            )
    for index in range(count & ~3, count):
        for column in range(len(partial)):
            partial[column] += weights[unsigned(rows[index]), column]
    for column in range(len(partial)):
        sums[record, column] += partial[column]


@inlined
def _add_columns(weights: Ints, rows: Ints, count: int, sums: Floats, record: int) -> None:
    """Four columns at a time, so that the running sums stay in registers."""
    columns = weights.shape[1]
    for column in range(0, columns - 3, 4):
        a = b = c = d = np.int64(0)
        for index in range(count):
            row = unsigned(rows[index])
            a += weights[row, unsigned(column)]
            b += weights[row, unsigned(column + 1)]
            c += weights[row, unsigned(column + 2)]
            d += weights[row, unsigned(column + 3)]
        sums[record, column] += a
        sums[record, column + 1] += b
        sums[record, column + 2] += c
        sums[record, column + 3] += d
    for column in range(columns & ~3, columns):
        a = np.int64(0)
        for index in range(count):
            a += weights[unsigned(rows[index]), unsigned(column)]
        sums[record, column] += a


@inlined
def _add_counted(weights: Ints, counts: Ints, sums: Floats, record: int) -> None:
    for row in range(len(weights)):
        count = np.float64(counts[row])
        counts[row] = 0
        for column in range(weights.shape[1]):
            sums[record, column] += count * weights[row, column]
