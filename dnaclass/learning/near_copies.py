"""Records that overlap or nearly repeat, by MinHash. docs/methods.md has the model."""

import numpy as np

from dnaclass.io.bases import KIND, T, mixed
from dnaclass.io.records import Records, fingerprints_of
from dnaclass.io.texts import Texts
from dnaclass.learning.examples import DEFAULT_FOLDS, components
from dnaclass.runtime.arrays import Array, Bytes, Flags, Ints, unsigned
from dnaclass.runtime.kernel import kernel

MOST_COMPARED = 500_000  # records, so that memory stays flat
_K, _BINS, _LEAST_SHARED = 21, 16, 3  # k is that of Mash (Ondov 2016)
_MOST_KEPT = 400_000  # words in a model: all bins of 25,000 records, or 4 of 100,000


def sketches(sequences: Texts) -> Array:
    """A word for each ungapped sequence and bin: the bin, then its least hash's end; else 0."""
    least = np.full((len(sequences), _BINS), 2**60)
    _sketch(sequences.data, sequences.starts, sequences.ends, least)
    return np.uint32(least & 2**28 - 1 | np.arange(_BINS) << 28) * (least < 2**60)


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
                hashed = mixed(mixed(unsigned(min(forward, reverse)), 1), 0)
                bin, rest = hashed >> unsigned(60), np.int64(hashed & unsigned(2**60 - 1))
                least[row, bin] = min(least[row, bin], rest)
    return 0


def units_of(words: Array, labels: Ints) -> Ints:
    """The first row of each sketch's unit. One that is too large loses its weakest links."""
    parts = []
    for column in words.T:  # a row meets only the next with its word, so the pairs are few
        rows = np.argsort(column, kind="stable")
        pairs = np.array([rows[:-1], rows[1:]])[:, np.diff(column[rows]) == 0]
        shared = ((words[pairs[0]] == words[pairs[1]]) & (words[pairs[0]] > 0)).sum(axis=1)
        parts.append(np.vstack([pairs, shared])[:, shared >= _LEAST_SHARED])
    links, sizes = np.hstack(parts), np.bincount(labels)
    room = np.maximum(sizes // DEFAULT_FOLDS, np.clip(sizes // 3, 1, 20))[labels]
    for weakest in range(_LEAST_SHARED, links[2].max(initial=2) + 2):
        units = components(len(words), links[0], links[1])
        _, cells, counts = np.unique(units * len(sizes) + labels, False, True, True)
        # Among hundreds of relatives, such as Alus, some are close by chance.
        is_family = (np.bincount(units)[units] > 100) & (2 * weakest < _BINS)
        is_large = is_family | np.isin(units, units[counts[cells] > room])
        links = links[:, (links[2] > weakest) | ~is_large[links[0]]]
    return units


def telling_words(words: Array, units: Ints) -> Array:
    """Sorted, for a model to keep. One that three units hold is a repeat or a motif."""
    words = words[: _MOST_KEPT // 4, : max(4, _MOST_KEPT // len(words))]
    held = np.sort((words.astype(np.int64) << 31 | units[: len(words), None])[words > 0])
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
