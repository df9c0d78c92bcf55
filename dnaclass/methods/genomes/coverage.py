"""Which reference genomes a sample holds, from how often it hits each of their markers.

Markers are a sample of a genome's seeds, in their order. An organism holds identity**span of them,
and its reads hit each a Poisson number of times. So the counts of those seen give the depth, which
says how many more are there (Shaw and Yu 2024). Errors fall anew in each read, and only thin the
depth. A relative holds too few markers, and a shared gene holds them in one place.
"""

import math
from dataclasses import dataclass

import numpy as np

from dnaclass.io.stored import Paged, Stored
from dnaclass.methods.genomes.index import SPECIES_IDENTITY
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED
from dnaclass.runtime.arrays import Array, Floats, Ints, inlined, prefetch
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle

# The columns of a sample's tally, which has a row for each slot: the records that hit it and, of
# the last one, the bases for each hit, its best class, its number, and where in it the hit was.
COUNT, SPACING, BEST, RECORD, OFFSET = range(5)
SPACING_UNIT = 1 / 16
_Z = 1.645  # one-sided, at 5%
SURE = 0.05  # a standard error
_FINEST_BIN = 128  # markers
_LEAST_BINS = 16
_PILED = 4  # times the median bin, where replication explains 2 (Korem et al. 2015)
_MISREAD = 100  # one base in so many, at Q20
_DEEP = 5  # from this median, hardly a marker is missed
# Of the markers that set a second strain apart, one organism holds half at most, and two hold all.
_SECOND_STRAIN = 0.75


@dataclass
class Genomes(Stored, tag="genome-markers", keys="labels lengths starts markers slots"):
    labels: Ints
    lengths: Ints
    starts: Ints  # of each one's markers
    markers: Paged  # slots of the index
    slots: int  # every marker lies below


@bundle
class Coverage:
    """Of one genome, on the markers that no genome found before it has."""

    genome: int
    shared: float  # the fraction of its markers that others have
    seen: float  # the fraction of the rest that was hit
    is_own: bool = False  # its hits are spread, and no by-product of a nearer strain's
    aligned: float = 0.0  # the fraction in bins with any hit, to which the next four refer
    held: float = 0.0  # the fraction of the markers that the organism has, by the counts,
    error: float = math.inf  # and the standard error of its logarithm
    matched: float = 0.0  # the fraction of its records' seeds that hit
    depth: float = 0.0
    containment: float = 0.0  # the best estimate from all of these


class Census:
    """Takes genomes in turn, and keeps those that the sample holds."""

    def __init__(self, genomes: Genomes, tally: Array, span: int, records: Floats) -> None:
        """`records` match each class."""
        self._genomes, self._tally, self._records = genomes, tally, records
        self._markers, self._least = genomes.markers.whole(), SPECIES_IDENTITY**span
        self._claims = np.zeros(len(tally), np.uint8)
        self._rivals = np.zeros(len(records), np.int64)  # each class's genomes that are present
        self._scratch = np.empty((4, np.diff(genomes.starts).max() + 4 * _LEAST_BINS), np.int32)
        self.unerring = 1.0  # the fraction of seeds with no sequencing error, once depth shows it
        self.present: list[Coverage] = []
        self.absent: list[Coverage] = []

    def markers_of(self, genome: int) -> Array:
        return self._markers[self._genomes.starts[genome] : self._genomes.starts[genome + 1]]

    def counts_of(self, genome: int) -> Array:
        return self._tally.take(self.markers_of(genome), axis=0, mode="clip")[:, COUNT]

    def take(self, genomes: Ints) -> None:
        """The likeliest first. One that the later ones explain between them is dropped again."""
        for genome in genomes.tolist():
            self._try(genome)
        if any(found.shared > self._least for found in self.present):
            first, self.present = self.present, []
            for found in first:
                self._claims[self.markers_of(found.genome)] -= 1
                self._rivals[self._genomes.labels[found.genome]] -= 1
                self._try(found.genome)

    def _try(self, genome: int) -> None:
        found = self._measured(genome)
        if not (found.is_own and self._is_same_species(found)):
            self.absent.append(found)
            return
        self.present.append(found)
        self._claims[self.markers_of(genome)] += 1
        self._rivals[self._genomes.labels[genome]] += 1
        if found.error < SURE:  # records with no hit are unseen, which can only raise this ratio
            self.unerring = min(self.unerring, found.matched / found.held)

    def _is_same_species(self, found: Coverage) -> bool:
        """The counts decide where they can. Else the records do, less the sample's errors."""
        by_records = min(1, max(found.matched / self.unerring, found.seen / found.aligned))
        margin = math.exp(min(_Z * found.error, 100))
        low, high = found.held / margin, found.held * margin
        found.containment = min(max(by_records, low), high)
        is_apart = high * found.aligned >= _SECOND_STRAIN * math.sqrt(found.shared)
        return found.containment >= self._least and is_apart

    def _measured(self, genome: int) -> Coverage:
        markers, sums = self.markers_of(genome), np.zeros(_SUMS)
        label = self._genomes.labels[genome]
        _sum_up(markers, self._tally, self._claims, self._rivals, label, self._scratch, sums)
        own, hits, seen, aligned, kept, found, median, low, moved, below, spacing, leak = (
            sums.tolist()
        )
        result = Coverage(genome, 1 - own / max(1, len(markers)), seen / max(1, own))
        if not found:
            return result
        # For a Poisson count, j P(j) is the mean times P(j - 1), wherever the counts are cut off.
        mean = max(moved / below, median * (median >= _DEEP), 1e-9)
        chance, per_record = -math.expm1(-mean), hits / self._records[label]
        leverage = mean * math.exp(-mean) / chance
        # Two records that overlap share half of their markers, on average.
        overlaps = found * (1 - leverage) / max(1, per_record / 2)
        is_strain, result.aligned = result.shared > self._least, aligned / own
        result.is_own = not is_strain or low / kept > _SECOND_STRAIN * leak / len(markers)
        result.held = min(1, found / kept / chance)
        variance = 2 * leverage**2 / max(overlaps - 1, 1e-9) + (1 - result.held) / found
        result.error = math.sqrt(variance)
        result.matched = BASES_PER_SEED * low / (spacing * SPACING_UNIT)
        result.depth = found / kept * mean / chance / result.matched
        return result


_SUMS = 12


@heavy_kernel
def _sum_up(
    markers: Array,
    tally: Array,
    claims: Array,
    rivals: Ints,
    label: int,
    scratch: Ints,
    sums: Floats,
) -> int:
    """`_measured` names the sums. The counts of claimed markers go to the end of `counts`."""
    counts, spacings, bins, peaks = scratch[0], scratch[1], scratch[2], scratch[3]
    own, last, hits, seen = 0, len(markers), 0, 0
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
            hits += int(counts[own])
            counts[own] *= tally[slot, BEST] == label or not rivals[tally[slot, BEST]]
            own, seen = own + 1, seen + int(counts[own] > 0)
    sums[0], sums[1], sums[2] = own, hits, seen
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
    sums[3] = own * _bin(counts[:own], bins[: size // 4], peaks) / (size // 4)
    sums[4] = max(sums[3] - piled, _above(counts[:own], 0))
    median = sums[6] = _median(counts[:own])
    for index in range(own):  # above the median, a relative's reads may have added to the count
        count = counts[index]
        if count:
            is_low = count <= median + 1
            sums[5] += 1
            sums[7] += is_low
            sums[8] += count * (is_low and count > 1)
            sums[9] += count <= median
            sums[10] += spacings[index] * is_low
    for index in range(own, len(markers)):
        sums[11] += 0 < counts[index] <= median + 1
    return 0


def occupied(counts: Ints, bins: int) -> float:
    """The fraction of so many equal bins that have a hit."""
    edges = np.arange(bins) * len(counts) // bins
    return np.count_nonzero(np.maximum.reduceat(counts, edges)) / bins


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
