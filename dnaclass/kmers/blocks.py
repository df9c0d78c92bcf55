"""Sparse features in blocks: long, gapped and position-specific k-mers.

A block holds the square roots of one pattern's k-mer frequencies, so it has unit length. In a
position-specific block each bin has its own columns, and a k-mer is shared between the two nearest.
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from dnaclass.errors import TooLargeError
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import STRETCH, read_kmers, reverse_complement
from dnaclass.runtime.arrays import Bytes, Flags, Floats, Ints, inlined, prefetch, unsigned
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import MAX_K, MAX_PATTERN_SPAN

MAX_COLUMNS = 40_000_000
_LONGEST_CACHED = 8  # the counts of longer k-mers do not fit the processor's cache
_ALPHABET = np.frombuffer(b"ACGT.", np.uint8)

# The columns of a block's row in the plan; after these come a shift and a size for each run of 1s.
_SPAN, _LETTERS, _BIN, FIRST_COLUMN, _STRANDS, _RUNS, _FIRST_RUN = range(7)
_FORWARD, _CANONICAL, _EACH_STRAND = range(3)


@dataclass
class Block(Stored, tag="block", keys="pattern bin"):
    pattern: str  # 1 for a base that counts, 0 for a gap
    bin: int = 0  # positions in a bin; 0 if position does not matter

    @property
    def letters(self) -> int:
        return self.pattern.count("1")


@bundle
class Blocks(Stored, tag="blocks", keys="blocks strand length"):
    blocks: list[Block]
    strand: str
    length: int = 0  # of every record, if any block is position-specific

    def __str__(self) -> str:
        plain = [block for block in self.blocks if "0" not in block.pattern]
        gapped = [block.pattern for block in self.blocks if "0" in block.pattern]
        names = []
        for ending, is_binned in (("-mers by position", True), ("-mers", False)):
            if ks := [str(block.letters) for block in plain if bool(block.bin) == is_binned]:
                names.append("/".join(ks) + ending)
        names += gapped if len(gapped) < 3 else [f"{len(gapped)} gapped patterns"]
        return ", ".join([*names, "both strands" if self.strand == "both" else "forward strand"])

    def _bins(self, block: Block) -> int:
        return max(0, self.length - len(block.pattern)) // block.bin + 2 if block.bin else 1

    @lazy
    def edges(self) -> Ints:
        """Each block's first column, and then the number of columns."""
        widths = [self._bins(block) * 4**block.letters for block in self.blocks]
        if sum(widths) > MAX_COLUMNS:
            raise TooLargeError(
                f"{self} make {sum(widths):,} features, past the limit of {MAX_COLUMNS:,}. "
                "Use shorter k-mers or wider bins."
            )
        return np.cumsum([0, *widths])

    def locate(self, columns: Ints) -> tuple[Ints, Ints, Ints]:
        """The block, bin and k-mer of each column."""
        blocks = np.searchsorted(self.edges, columns, "right") - 1
        return blocks, *np.divmod(columns - self.edges[blocks], 4 ** self.plan[blocks, _LETTERS])

    def names(self, columns: Ints) -> Texts:
        """Such as TA.AA, or TATA@31 for the bin around position 31 (counted from 1)."""
        blocks, bins, kmers = self.locate(columns)
        span, widths = self.plan[:, _SPAN].max(), self.plan[blocks, _BIN]
        marks = np.array([[mark == "1" for mark in b.pattern.ljust(span)] for b in self.blocks])
        shifts = (2 * (self.plan[:, _LETTERS, None] - marks.cumsum(axis=1))).astype(np.int32)
        codes = np.where(marks[blocks], kmers.astype(np.int32)[:, None] >> shifts[blocks] & 3, -1)
        starts = np.arange(len(columns)) * span
        words = Texts(_ALPHABET.take(codes.ravel()), starts, starts + self.plan[blocks, _SPAN])
        if not widths.any():
            return words
        places, which = np.unique(bins * widths + (widths > 0), return_inverse=True)
        return Texts.side_by_side(words, Texts.of(f"@{n}" if n else "" for n in places)[which])

    def entries_per_base(self) -> int:
        return sum(2 if row[_BIN] > 1 or row[_STRANDS] == _EACH_STRAND else 1 for row in self.plan)

    @lazy
    def plan(self) -> Ints:
        plan = np.zeros((len(self.blocks), _FIRST_RUN + 2 * MAX_K), np.int64)
        for row, block, first in zip(plan, self.blocks, self.edges, strict=False):
            span, strands = len(block.pattern), _FORWARD
            if not (
                re.fullmatch("1[01]*", block.pattern)
                and span <= MAX_PATTERN_SPAN
                and block.bin >= 0
                and block.letters <= MAX_K
            ):
                raise ValueError(f"no such pattern: {block}")
            if self.strand == "both":
                strands = _CANONICAL if block.pattern == block.pattern[::-1] else _EACH_STRAND
            runs = [(2 * (span - r.end()), 2 * len(r[0])) for r in re.finditer("1+", block.pattern)]
            row[:_FIRST_RUN] = span, block.letters, block.bin, first, strands, len(runs)
            row[_FIRST_RUN : _FIRST_RUN + 2 * len(runs)] = np.ravel(runs)
        return plan

    def scratch(self, sequences: Texts) -> tuple[Ints, Floats, Ints]:
        widest = int(np.diff(self.edges).max())
        touched = np.empty(min(widest, 2 * sequences.sizes.max(initial=0)) + 1, np.int32)
        return np.empty((2, STRETCH), np.int64), np.zeros(widest), touched

    def matrix(self, sequences: Texts) -> tuple[Floats, Ints, Ints]:
        """The values, columns and row starts of a compressed sparse row matrix."""
        most = int(sequences.sizes.sum()) * self.entries_per_base()  # unused pages cost nothing
        values, columns = np.empty(most, np.float32), np.empty(most, np.int32)
        starts = np.zeros(len(sequences) + 1, np.int32)
        size = _fill_matrix(
            sequences.data, sequences.starts, sequences.ends, self.plan, self.length,
            *self.scratch(sequences), values, columns, starts,
        )  # fmt: skip
        return values[:size], columns[:size], starts


@bundle
class BlockWeights(Stored, tag="block-weights", keys="blocks vocabulary weights"):
    blocks: Blocks
    vocabulary: Ints  # the column that each row of `weights` belongs to
    weights: Floats  # (vocabulary, dimensions)

    @lazy
    def row_of_column(self) -> Ints:
        rows = np.full(self.blocks.edges[-1], len(self.weights), np.int32)
        rows[self.vocabulary] = np.arange(len(self.weights))
        return rows

    def project(self, sequences: Texts) -> tuple[Floats, Flags]:
        """features @ weights, and which records hold any k-mer."""
        points = np.zeros((len(sequences), self.weights.shape[1]))
        has_kmers = np.zeros(len(sequences), np.bool_)
        blocks = self.blocks
        _project(
            sequences.data, sequences.starts, sequences.ends, blocks.plan, blocks.length,
            *blocks.scratch(sequences), self.row_of_column, self.weights, points, has_kmers,
        )  # fmt: skip
        return points, has_kmers


@inlined
def _gather(windows: Ints, count: int, plan: Ints, block: int, mirrored: bool, kmers: Ints) -> None:
    """Squeeze the gaps out of each window, a run of the pattern at a time."""
    runs = plan[block, _RUNS]
    for index in range(count):
        kmers[index] = 0
    for step in range(runs):
        run = _FIRST_RUN + 2 * (runs - 1 - step if mirrored else step)
        shift, bits = plan[block, run], plan[block, run + 1]
        shift = 2 * plan[block, _SPAN] - shift - bits if mirrored else shift
        for index in range(count):
            kmers[index] = kmers[index] << bits | windows[index] >> shift & (1 << bits) - 1


@inlined
def _add(column: int, share: float, totals: Floats, touched: Ints, count: int) -> int:
    touched[unsigned(count)] = column
    is_new = totals[unsigned(column)] == 0
    totals[unsigned(column)] += share
    return count + int(is_new)


@inlined
def _binned(kmer: int, position: int, bin: int, k: int) -> tuple[int, float]:
    """The k-mer's column in the bin before its position, and the share of the bin after."""
    nearer = int((position + 0.5) / bin)
    return kmer + (nearer << 2 * k), (position - nearer * bin) / bin


@inlined
def _hand_back(kmer: int, position: int, bin: int, k: int, amounts: Floats, out: Floats) -> None:
    column, share = _binned(kmer, position, bin, k) if bin else (kmer, 0.0)
    out[position] += (1 - share) * amounts[column]
    if share:
        out[position] += share * amounts[column + (1 << 2 * k)]


@inlined
def count_block(
    data: Bytes, first: int, last: int, plan: Ints, block: int, length: int, scratch: Ints,
    totals: Floats, touched: Ints, at_starts: Floats, hands_back: bool,
) -> tuple[int, float]:  # fmt: skip
    """Count one record's k-mers into `totals`. Returns the columns touched, and 1 / k-mers.

    With `hands_back`, each k-mer instead takes what `totals` holds for it to where it starts.
    """
    span, k, bin = plan[block, _SPAN], plan[block, _LETTERS], plan[block, _BIN]
    strands, windows, kmers = plan[block, _STRANDS], scratch[0], scratch[1]
    window, run, count, total, position = 0, 0, 0, 0, 1 - span
    for start in range(first, last, STRETCH):
        stop = min(start + STRETCH, last)
        letters, broken, window, run = read_kmers(data, start, stop, span, window, run, windows)
        for strand in range(2 if strands == _EACH_STRAND else 1):
            total += letters - broken
            _gather(windows, letters, plan, block, strand == 1, kmers)
            if strands == _CANONICAL or strand:
                for index in range(letters):
                    other = reverse_complement(kmers[index], k)
                    kmers[index] = other if strand else min(other, kmers[index])
            for index in range(letters if k > _LONGEST_CACHED else 0):
                prefetch(totals, kmers[index])
            for index in range(letters):
                if windows[index] >> 2 * span or (bin and position + index + span > length):
                    continue
                if hands_back:
                    _hand_back(kmers[index], position + index, bin, k, totals, at_starts[first:])
                elif not bin:
                    count = _add(kmers[index], 1.0, totals, touched, count)
                else:
                    column, share = _binned(kmers[index], position + index, bin, k)
                    count = _add(column, 1 - share, totals, touched, count)
                    if share:
                        count = _add(column + (1 << 2 * k), share, totals, touched, count)
        position += letters
    return count, 1 / total if total else 0.0


@heavy_kernel
def _fill_matrix(
    data: Bytes, starts: Ints, ends: Ints, plan: Ints, length: int, scratch: Ints, totals: Floats,
    touched: Ints, values: Floats, columns: Ints, row_starts: Ints,
) -> int:  # fmt: skip
    at = 0
    for record in range(len(starts)):
        for block in range(len(plan)):
            count, per_kmer = count_block(
                data, starts[record], ends[record], plan, block, length, scratch, totals, touched,
                totals, False,
            )  # fmt: skip
            for index in range(count):
                column = unsigned(touched[index])
                values[unsigned(at + index)] = math.sqrt(totals[column] * per_kmer)
                columns[unsigned(at + index)] = plan[block, FIRST_COLUMN] + touched[index]
                totals[column] = 0
            at += count
        row_starts[record + 1] = at
    return at


@heavy_kernel
def _project(
    data: Bytes, starts: Ints, ends: Ints, plan: Ints, length: int, scratch: Ints, totals: Floats,
    touched: Ints, row_of_column: Ints, weights: Floats, points: Floats, has_kmers: Flags,
) -> int:  # fmt: skip
    for record in range(len(starts)):
        for block in range(len(plan)):
            count, per_kmer = count_block(
                data, starts[record], ends[record], plan, block, length, scratch, totals, touched,
                totals, False,
            )  # fmt: skip
            has_kmers[record] |= count > 0
            first_column, first = plan[block, FIRST_COLUMN], 0.0
            for index in range(count):
                column = touched[index]
                value = math.sqrt(totals[unsigned(column)] * per_kmer)
                totals[unsigned(column)] = 0
                row = unsigned(row_of_column[unsigned(first_column + column)])
                if row < unsigned(len(weights)):
                    # Widened, or the interpreter would multiply in single precision.
                    first += value * float(np.float64(weights[row, 0]))  # often the only one
                    for dimension in range(1, weights.shape[1]):
                        points[record, dimension] += value * np.float64(weights[row, dimension])
            points[record, 0] += first
    return 0
