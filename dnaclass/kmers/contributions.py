"""Each k-mer's share, and each base's, in the lead of one class over another."""

import math

import numpy as np

from dnaclass.io.texts import Texts
from dnaclass.kmers.blocks import FIRST_COLUMN, Blocks, count_block
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints, unsigned
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.attribution import Largest, Rivals, keep_if_large


@bundle
class KmerRule:
    """A class's cost is a constant less scale x sum of merits[k-mer, class] x the k-mer's value.

    That value is its frequency in its block or, with `takes_roots`, the root of that.
    """

    blocks: Blocks
    row_of_column: Ints  # in `slopes`; past its end for a k-mer that says nothing
    slopes: Array  # (rows, classes)
    scale: float
    takes_roots: bool

    def largest(self, sequences: Texts, rivals: Rivals, most: int) -> Largest:
        found = Largest.empty(len(sequences), most)
        self._run(self.blocks.plan, sequences, rivals, found, np.empty(0))
        return found

    def by_base(self, sequences: Texts, rivals: Rivals) -> Floats:
        """For each byte of the ungapped sequences' data. A k-mer is shared by its counted bases."""
        shares, unused = np.zeros(len(sequences.data)), Largest.empty(len(sequences), 1)
        for block, plan in zip(self.blocks.blocks, self.blocks.plan, strict=True):
            at_starts = np.zeros(len(sequences.data))
            self._run(plan[None], sequences, rivals, unused, at_starts)
            marks = np.array([mark == "1" for mark in block.pattern]) / block.letters
            shares += np.convolve(at_starts, marks)[: len(shares)] if len(shares) else 0
        return shares

    def _run(self, plan: Ints, texts: Texts, rivals: Rivals, found: Largest, out: Floats) -> None:
        _share_out(
            texts.data, texts.starts, texts.ends, plan, self.blocks.length,
            *self.blocks.scratch(texts), self.row_of_column, self.slopes, float(self.scale),
            self.takes_roots, rivals.winners, rivals.runners_up, found.columns, found.values,
            found.contributions, found.totals, out,
        )  # fmt: skip


@heavy_kernel
def _share_out(
    data: Bytes, starts: Ints, ends: Ints, plan: Ints, length: int, scratch: Ints, totals: Floats,
    touched: Ints, row_of_column: Ints, slopes: Array, scale: float, takes_roots: int,
    winners: Ints, runners_up: Ints, columns: Ints, values: Floats, contributions: Floats,
    sums: Floats, at_starts: Floats,
) -> int:  # fmt: skip
    for record in range(len(starts)):
        first, last = starts[record], ends[record]
        winner, runner_up = unsigned(winners[record]), unsigned(runners_up[record])
        for block in range(len(plan)):
            count, per_kmer = count_block(
                data, first, last, plan, block, length, scratch, totals, touched, at_starts, False
            )
            for index in range(count):
                own = unsigned(touched[index])
                column = plan[block, FIRST_COLUMN] + touched[index]
                row, share = unsigned(row_of_column[unsigned(column)]), 0.0
                if row < unsigned(len(slopes)):
                    value = (
                        math.sqrt(totals[own] * per_kmer) if takes_roots else totals[own] * per_kmer
                    )
                    gap = np.float64(slopes[row, winner]) - np.float64(slopes[row, runner_up])
                    share = float(scale * value * gap)
                    sums[record] += share
                    keep_if_large(record, column, value, share, columns, values, contributions)
                totals[own] = share / totals[own] if len(at_starts) else 0
            if len(at_starts):
                count_block(
                    data, first, last, plan, block, length, scratch, totals, touched, at_starts,
                    True,
                )  # fmt: skip
                for index in range(count):
                    totals[unsigned(touched[index])] = 0
    return 0
