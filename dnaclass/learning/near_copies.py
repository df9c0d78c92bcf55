"""Records that overlap or nearly repeat each other on either strand, found by MinHash sketches.

Canonical 21-mers (as in Mash, Ondov 2016) are hashed into 16 bins, and a sketch is the least of
each bin. Two records agree in a bin with a chance that is the Jaccard index of their 21-mers.
"""

import numpy as np

from dnaclass.io.bases import KIND, T
from dnaclass.io.records import Records, fingerprints_of
from dnaclass.io.texts import Texts
from dnaclass.learning.examples import DEFAULT_FOLDS, components
from dnaclass.runtime.arrays import Array, Bytes, Flags, Ints, unsigned
from dnaclass.runtime.kernel import kernel

MOST_COMPARED = 500_000  # records, so that memory stays flat
_K, _BINS = 21, 16
# By the binomial, 99.7% of copies with 2% of their bases changed, and 88% of 200-base windows that
# overlap by half; but 1% of pairs that share 30 bases of 200.
_LEAST_SHARED = 3
_MOST_KEPT = 400_000  # words in a model: all bins of 25,000 records, or 4 of 100,000
_BIN_BITS, _MULTIPLIER = np.arange(_BINS) << 28, unsigned(0x9E3779B97F4A7C15)


def sketches(sequences: Texts) -> Array:
    """Shape (records, bins), of ungapped sequences. A word starts with its bin; 0 is none."""
    least = np.full((len(sequences), _BINS), 2**60)
    _sketch(sequences.data, sequences.starts, sequences.ends, least)
    # The high bits of a least hash are mostly zeros, so the middle ones stand for it.
    return np.where(least < 2**60, least >> 16 & 2**28 - 1 | _BIN_BITS, 0).astype(np.uint32)


@kernel
def _sketch(data: Bytes, starts: Ints, ends: Ints, least: Ints) -> int:
    for row in range(len(starts)):
        forward = reverse = run = np.int64(0)
        for position in range(starts[row], ends[row]):
            kind = np.int64(KIND[data[unsigned(position)]])
            forward = (forward << 2 | kind & 3) & (1 << 2 * _K) - 1
            reverse = reverse >> 2 | (3 - kind & 3) << 2 * _K - 2
            run = (run + 1) * (kind <= T)
            if run >= _K:
                mixed = unsigned(min(forward, reverse) + 1) * _MULTIPLIER
                mixed = (mixed ^ mixed >> unsigned(32)) * _MULTIPLIER
                bin, rest = mixed >> unsigned(60), np.int64(mixed & unsigned(2**60 - 1))
                least[row, bin] = min(least[row, bin], rest)
    return 0


def units_of(words: Array, labels: Ints) -> tuple[Ints, bool]:
    """The first row of each sketch's unit, and whether some were too large for a fold.

    Repeats and homology chain records, so a unit loses its weakest links until it fits. Among
    hundreds of relatives, such as Alus, some pairs are close by chance: they must share half.
    """
    links, sizes = np.hstack([_links(words, column) for column in words.T]), np.bincount(labels)
    room = np.maximum(sizes // DEFAULT_FOLDS, np.clip(sizes // 3, 1, 20))[labels]
    is_parted = False
    for weakest in range(_LEAST_SHARED, _BINS + 2):
        units = components(len(words), links[0], links[1])
        _, cells, counts = np.unique(units * len(sizes) + labels, False, True, True)
        is_large = np.isin(units, units[counts[cells] > room])
        is_parted |= bool(is_large.any())
        is_large |= (np.bincount(units)[units] > 100) & (2 * weakest < _BINS)
        if not is_large.any():
            break
        links = links[:, (links[2] > weakest) | ~is_large[links[0]]]
    return units, is_parted


def _links(words: Array, column: Array) -> Ints:
    """Two rows and their shared bins. A row meets only the next with its word: no pairs of all."""
    rows = np.argsort(column, kind="stable")
    at = np.flatnonzero((np.diff(column[rows]) == 0) & (column[rows[1:]] > 0))
    one, other = words[rows[at]], words[rows[at + 1]]
    shared = ((one == other) & (one > 0)).sum(axis=1)
    return np.array([rows[at], rows[at + 1], shared])[:, shared >= _LEAST_SHARED]


def telling_words(words: Array, units: Ints) -> Array:
    """Sorted, for a model to keep. One that three units hold is a repeat or a motif."""
    rows = slice(_MOST_KEPT // 4)
    words, units = words[rows, : _MOST_KEPT // len(words[rows])], units[rows]
    held = np.sort((words.astype(np.int64) << 31 | units[:, None])[words > 0])
    found, counts = np.unique(held[np.diff(held, prepend=0) > 0] >> 31, return_counts=True)
    return found[counts < 3].astype(np.uint32)


def copies_among(records: Records, fingerprints: Ints, words: Array) -> tuple[Flags, Flags]:
    """The exact copies of a model's training records, and the exact or near ones."""
    exact = _are_among(fingerprints_of(records), fingerprints)
    if records.sequences is None or not len(words):
        return exact, exact
    shared = _are_among(sketches(records.sequences), words).sum(axis=1)
    # If only half of the bins were kept, two must agree.
    return exact, exact | (shared >= _LEAST_SHARED - (words[-1] < 2**31))


def _are_among(values: Array, ordered: Array) -> Flags:
    return np.asarray(ordered.searchsorted(values) < ordered.searchsorted(values, "right"))
