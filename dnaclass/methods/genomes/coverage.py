"""How a sample covers one reference genome, from how often it hits each of its markers.

Markers are a sample of a genome's seeds, in their order. An organism holds identity**span of them,
and its reads hit each a Poisson number of times. So the counts of those seen give the depth, which
says how many more are there (Shaw and Yu 2024). Errors fall anew in each read, and only thin the
depth. A relative holds too few markers, and a shared gene holds them in one place.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from dnaclass.io.stored import Paged, State, Stored
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED
from dnaclass.runtime.arrays import Array, Floats, Ints, inlined, prefetch, unsigned
from dnaclass.runtime.kernel import heavy_kernel, kernel
from dnaclass.runtime.lazy import bundle

# The columns of a sample's tally, which has a row for each slot: the records that hit it and, of
# the last, the bases for each hit, its best class, if that is alone, its number and the offset.
COUNT, SPACING, BEST, ALONE, RECORD, OFFSET = range(6)
_SPACING_UNIT, _MOST_COUNTED = 1 / 16, 65_535
_GENE, _RECORDS_PER_BIN = 1_000, 6  # so that one bin in 400 is empty by chance
_LEAST_BINS, _FINEST_BIN = 16, 128  # markers
_PILED = 4  # times the median bin, where replication explains 2 (Korem et al. 2015)
_MISREAD = 100  # one base in so many, at Q20
_DEEP = 5  # from this median, hardly a marker is missed
_ROUNDS = 12
_TOTALS, _HALF = 8, 8  # sums over all markers, and over each half of those seen
SUMS, LEAST_ROOM = _TOTALS + 2 * _HALF, 4 * _LEAST_BINS
_TINY = 1e-9


@dataclass
class Genomes(Stored, tag="genome-markers", keys="labels lengths starts markers slots contigs"):
    labels: Ints
    lengths: Ints
    starts: Ints  # of each one's markers
    markers: Paged  # slots of the index
    slots: int  # every marker lies below
    contigs: Ints  # `starts`, and those of every other record

    state_version = 2

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        return super().restore({"contigs": state["starts"], **state}, version)


class Tally:
    def __init__(self, slots: int) -> None:
        self.slots, self.rows = slots, np.zeros((slots, OFFSET + 1), np.uint16)
        self.bases = 0.0  # the sum of the spacings that were counted

    @staticmethod
    def described(places: Ints, hits: Ints, best: Ints, equals: Ints) -> Array:
        """For each record: its spacing or 0, its best class, and if it is short and untied."""
        spacings = (places / _SPACING_UNIT / hits.clip(1)).clip(1, _MOST_COUNTED) * (hits > 0)
        return np.column_stack([spacings, best, places < _GENE, equals == 1]).astype(np.uint16)

    def add(self, markers: list[Ints], records: Array) -> None:
        self.bases += _SPACING_UNIT * sum(_count(part, records, self.rows) for part in markers)


@kernel
def _count(markers: Ints, records: Array, tally: Array) -> int:
    """A mate that overlaps, or a PCR duplicate, is no second look at a marker."""
    total = 0
    for index in range(len(markers)):
        prefetch(tally, markers[unsigned(min(index + 32, len(markers) - 1)), 0])
        row, record = tally[unsigned(markers[index, 0])], markers[index, 1]
        number, offset = record & _MOST_COUNTED, markers[index, 2] & _MOST_COUNTED
        own = records[unsigned(record)]
        if own[2] and row[COUNT] and row[OFFSET] == offset and row[RECORD] != number:
            own[0] = 0
        if own[0] and not (row[COUNT] and row[RECORD] == number):
            row[COUNT] += row[COUNT] < _MOST_COUNTED
            row[SPACING], row[BEST], row[RECORD], row[OFFSET] = own[0], own[1], number, offset
            total, row[ALONE] = total + int(row[SPACING]), own[3]
    return total


@bundle
class Coverage:
    """Of one genome, on the markers that no genome found before it has."""

    genome: int
    shared: float  # the fraction of its markers that others have
    seen: float  # the fraction of the rest that was hit
    aligned: float = 0.0  # the fraction in bins with any hit, to which the next refer
    low: float = 0.0  # the fraction hit no more often than is usual,
    leak: float = 0.0  # and that of all its markers which are others' and hit so seldom
    held: float = 0.0  # the fraction that the organism has, by the counts,
    error: float = math.inf  # and the standard error of its logarithm
    matched: float = 0.0  # the fraction of its records' seeds that hit,
    doubt: float = 0.0  # and the same for that
    beaten: float = 0.0  # the fraction of its hits whose record fits another class better
    lost: float = 0.0  # the fraction of its records that should match too little to be seen
    thinned: float = 1.0  # the bases of those seen, over what its best stretches would predict
    depth: float = 0.0
    containment: float = 0.0  # the best estimate from all of these
    # `survey` adds these, of all its markers:
    breadth: float = 0.0
    homologous: float = 1.0  # the fraction outside the genes that the organism lacks
    unplaced: float = 0.0  # the fraction on contigs with no hit

    @classmethod
    def of(
        cls, genome: int, markers: int, length: int, reads: float, span: int, sums: Floats
    ) -> Self:
        """From `sum_up`. The genome has this `length`, and its records `reads` bases each."""
        own, seen, aligned, kept, doubled, median, leak, beaten = sums[:_TOTALS].tolist()
        self = cls(genome, 1 - own / max(1, markers), seen / max(1, own))
        worse, better = sums[_TOTALS:].reshape(2, _HALF)  # by how well their records match
        found, low, moved, below, spacing, hits, again, bases = (worse + better).tolist()
        best_found, _, best_moved, best_below, _, _, best_again, _ = better.tolist()
        if not found:
            return self
        # For a Poisson count, j P(j) is the mean times P(j - 1), wherever the counts are cut off.
        # Where the worse half more than doubles it, that is another organism's.
        mean = min(moved / below, 2 * best_moved / max(best_below, 1))
        mean = max(mean, median * (median >= _DEEP), _TINY)
        if best_again:
            counts = again / found / (best_again / best_found)
            self.thinned = min(1, counts * bases / hits / (spacing / low))
        if doubled <= 0.5:  # overlaps in a few places only are those of a shared gene
            mean = _TINY
        chance = -math.expm1(-mean)
        self.aligned, self.low, self.leak = aligned / own, low / kept, leak / markers
        self.held, self.beaten = min(1, found / kept / chance), beaten / found
        self.matched = BASES_PER_SEED * low / (spacing * _SPACING_UNIT)
        self.doubt = math.sqrt(max(0, 1 - self.matched) / found)
        self.depth = found / kept * mean / chance / self.matched
        # A match takes about two spans. Each further span of a record is a Poisson chance of one.
        hit, further = min(1, self.matched), max(0, reads / span - 2)
        for _ in range(_ROUNDS):
            share = hit * (1 - self.lost)
            self.lost = (1 - share) * math.exp(-further * share)
        # Two records that overlap share half of their markers, on average.
        leverage, per_record = mean * math.exp(-mean) / chance, reads * self.matched * own / length
        overlaps = found * (1 - leverage) / max(1, per_record / 2)
        self.error = math.sqrt(2 * leverage**2 / max(overlaps - 1, _TINY) + (1 - self.held) / found)
        return self

    def survey(self, genomes: Genomes, counts: Array, reads: float, span: int) -> None:
        """Find what a present organism lacks, from the `counts` of all the genome's markers."""
        is_seen, size = counts > 0, len(counts)
        stretch = max(_GENE, _RECORDS_PER_BIN * reads / self.depth)
        bins = max(1, int(min(genomes.lengths[self.genome] / stretch, size / _LEAST_BINS)))
        binned = np.add.reduceat(is_seen, np.arange(0, bins * size, size) // bins, dtype=np.int32)
        seen, occupied = int(np.count_nonzero(is_seen)), np.count_nonzero(binned) / bins
        if occupied < 1:  # a bin beside an empty one may be partly missing too
            inner = binned[np.convolve(binned == 0, [1, 1, 1])[1:-1] == 0]
            self.homologous = min(1, seen / bins / inner.mean()) if len(inner) else occupied
        # A record over a marker misses it where it has an error, or ends within it.
        hitting = min(1, self.matched / self.containment) * max(1, reads - span) / reads
        self.breadth = min(
            occupied, 1 - max(0, 1 - seen / size / self.containment) ** (1 / hitting)
        )
        first, last = genomes.contigs.searchsorted(genomes.starts[self.genome : self.genome + 2])
        if last - first > 1:
            edges = genomes.contigs[first : last + 1] - genomes.contigs[first]
            self.unplaced = np.diff(edges) @ ~np.logical_or.reduceat(is_seen, edges[:-1]) / size

    @property
    def unerring(self) -> float:
        """Of the seeds that the organism has, the fraction that a matched record hits."""
        return self.matched * self.homologous / (self.held * self.aligned)


@heavy_kernel
def sum_up(
    markers: Array, tally: Array, claims: Array, rivals: Ints, label: int, scratch: Ints,
    sums: Floats,
) -> int:  # fmt: skip
    """`Coverage.of` names the sums. The counts of claimed markers go to the end of `counts`."""
    counts, spacings, bins, peaks = scratch[0], scratch[1], scratch[2], scratch[3]
    beaten, own, last, seen = scratch[4], 0, len(markers), 0
    for index in range(len(markers)):
        coming = int(np.int64(markers[min(index + 32, len(markers) - 1)]))
        prefetch(tally, coming)
        prefetch(claims, coming)
        slot = min(int(np.int64(markers[index])), len(claims) - 1)
        if claims[slot]:
            last -= 1
            counts[last] = tally[slot, COUNT]
        else:
            counts[own], spacings[own] = tally[slot, COUNT], tally[slot, SPACING]
            counts[own] *= tally[slot, BEST] == label or not rivals[tally[slot, BEST]]
            beaten[own] = tally[slot, ALONE] * (tally[slot, BEST] != label)
            own, seen = own + 1, seen + int(counts[own] > 0)
    sums[0], sums[1] = own, seen
    size = 4 * _LEAST_BINS
    while own >= 2 * size * _FINEST_BIN:
        size *= 2
    _bin(counts[:own], bins[:size], peaks)
    fence, piled = _PILED * _median(bins[:size]), 0
    for index in range(size):
        part = counts[index * own // size : (index + 1) * own // size]
        is_piled = bins[index] > fence
        # In deep reads of a relative, errors restore some of the reference's bases.
        floor = peaks[index] if is_piled else peaks[index] // _MISREAD
        piled += len(part) * int(is_piled)
        for at in range(len(part)):
            part[at] *= part[at] > floor
    # Bins grow until most have a hit. Four of them together are then seldom empty by chance.
    while size >= _LEAST_BINS and 2 * _bin(counts[:own], bins[:size], peaks) <= size:
        size //= 2
    if size < _LEAST_BINS:
        return 0
    sums[2] = own * _bin(counts[:own], bins[: size // 4], peaks) / (size // 4)
    sums[3] = max(sums[2] - piled, _above(counts[:own], 0))
    occupied = _bin(counts[:own], bins[:_LEAST_BINS], peaks)
    sums[4] = _above(peaks[:_LEAST_BINS], 1) / occupied
    median = sums[5] = _median(counts[:own])
    for index in range(own, len(markers)):
        sums[6] += 0 < counts[index] <= median + 1
    for index in range(own):
        spacings[index] *= counts[index] > 0
    usual = _median(spacings[:own])
    for index in range(own):  # above the median, a relative's reads may have added to the count
        count = counts[index]
        if count:
            at, is_low = _TOTALS + _HALF * (spacings[index] <= usual), count <= median + 1
            sums[at], sums[7] = sums[at] + 1, sums[7] + beaten[index]
            sums[at + 1] += is_low
            sums[at + 2] += count * (is_low and count > 1)
            sums[at + 3] += count <= median
            sums[at + 4] += spacings[index] * is_low
            hits = min(int(count), 2 * median + 2)
            sums[at + 5] += hits
            sums[at + 6] += hits * (count > 1)
            sums[at + 7] += hits * int(spacings[index])
    return 0


@inlined
def _bin(counts: Ints, bins: Ints, peaks: Ints) -> int:
    """The sum and the greatest count of equal bins. Returns how many have a hit."""
    size = len(bins)
    for index in range(size):
        total = peak = 0
        for count in counts[index * len(counts) // size : (index + 1) * len(counts) // size]:
            total, peak = total + int(count), max(peak, int(count))
        bins[index], peaks[index] = min(total, 2**28), peak
    return _above(bins, 0)


@inlined
def _median(values: Ints) -> int:
    """Of those above 0, by bisection, since a kernel has no room to sort."""
    low, high, total = 0, 1, _above(values, 0)
    while 2 * _above(values, high) > total:
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if 2 * _above(values, middle) > total else (low, middle)
    return high


@inlined
def _above(values: Ints, limit: int) -> int:
    count = 0
    for index in range(len(values)):
        count += int(values[index] > limit)
    return count
