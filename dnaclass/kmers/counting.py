"""Read and count k-mers: two bits a base, first base highest, so that AAA, AAC, ... count up."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from dnaclass.io.bases import KIND, SKIPPED, T
from dnaclass.io.texts import Texts
from dnaclass.runtime.arrays import Array, Bytes, Flags, Floats, Ints, inlined, unsigned
from dnaclass.runtime.kernel import kernel

# Kernels read this many bytes of a record at a time, so their scratch space stays in the cache.
STRETCH = 2048


def kmer_names(k: int) -> list[str]:
    return ["".join(letters) for letters in itertools.product("ACGT", repeat=k)]


def reverse_complements(kmers: Array, k: int) -> Array:
    if k == 1:
        return 3 - kmers
    # Looking up each half is much quicker than moving k letters one by one.
    low = k // 2
    of_low, of_high = (
        reverse_complements(np.arange(4**n, dtype=np.int32), n) for n in (low, k - low)
    )
    return of_low[kmers & 4**low - 1] << 2 * (k - low) | of_high[kmers >> 2 * low]  # type: ignore[no-any-return]


_OF_SIX = reverse_complements(np.arange(4**6, dtype=np.int32), 6).astype(np.int16)


@inlined
def reverse_complement(kmer: int, k: int) -> int:
    """For k up to 12."""
    low, high = _OF_SIX[unsigned(kmer & 4095)], _OF_SIX[unsigned(kmer >> 12 & 4095)]
    return int(np.int64(low) << 12 | np.int64(high)) >> 24 - 2 * k


@inlined
def read_kmers(
    data: Bytes, start: int, stop: int, k: int, kmer: int, run: int, kmers: Ints
) -> tuple[int, int, int, int]:
    """Put in `kmers` the k-mer that ends at each letter, or 4**k where no whole one does.

    `kmer` and `run` (the bases since the last other letter) carry over from the stretch before.
    Returns the number of letters, how many of them end no k-mer, and the new `kmer` and `run`.
    """
    none = 1 << 2 * k
    count, broken, position = 0, 0, start
    while position < stop:
        if run >= k - 1:
            # The usual case has a loop of its own, with one counter and one test.
            bases, whole = data[unsigned(position) : unsigned(stop)], kmers[unsigned(count) :]
            taken = 0
            while taken < len(bases):
                kind = np.int64(KIND[bases[unsigned(taken)]])
                if kind > T:
                    break
                kmer = kmer << 2 | kind  # type: ignore[assignment]
                whole[unsigned(taken)] = kmer & none - 1
                taken += 1
            count, position = count + taken, position + taken
            if position == stop:
                break
        kind = np.int64(KIND[data[unsigned(position)]])
        position += 1
        if kind != SKIPPED:
            kmer, run = kmer << 2 | kind & 3, run + 1 if kind <= T else 0  # type: ignore[assignment]
            kmers[unsigned(count)] = none
            count, broken = count + 1, broken + 1
    return count, broken, kmer, run


def count_kmers(sequences: Texts, k: int, tally: Floats, column: int) -> None:
    """Fill 4**k columns of `tally` with counts, and the next with their sum."""
    scratch = np.empty(STRETCH, np.int32)
    _count_kmers(sequences.data, sequences.starts, sequences.ends, k, scratch, tally, column)


def hold_a_kmer(sequences: Texts, k: int) -> Flags:
    found, is_no_kmer = np.zeros(len(sequences), np.bool_), np.zeros(4**k + 1, np.int32)
    is_no_kmer[-1] = 1
    # Nearly every record has one at its start, which spares reading the rest.
    for ends in (np.minimum(sequences.ends, sequences.starts + k + 2), sequences.ends):
        rest = Texts(sequences.data, sequences.starts, ends)[~found]
        held = np.zeros((2, len(rest)), np.int32)
        add_holders(rest, np.arange(len(rest)), k, is_no_kmer, held)
        found[~found] = held[0]
    return found


@kernel
def _count_kmers(
    data: Bytes, starts: Ints, ends: Ints, k: int, kmers: Ints, tally: Floats, column: int
) -> int:
    for row in range(len(starts)):
        kmer, run, total = 0, 0, 0
        for start in range(starts[row], ends[row], STRETCH):
            stop = min(start + STRETCH, ends[row])
            count, broken, kmer, run = read_kmers(data, start, stop, k, kmer, run, kmers)
            total += count - broken
            for index in range(count):
                tally[row, unsigned(column + kmers[index])] += 1
        tally[row, column + (1 << 2 * k)] = total
    return 0


def canonical(kmers: Ints, k: int) -> Ints:
    """The lower of each k-mer and its reverse complement."""
    return np.minimum(kmers, reverse_complements(kmers, k))


def rows_of_kmers(vocabulary: Ints, k: int, both_strands: bool) -> Ints:
    """Each k-mer's place in the vocabulary; one past its end for the others, and for no k-mer."""
    rows = np.full(4**k + 1, len(vocabulary), np.int32)
    rows[vocabulary] = np.arange(len(vocabulary), dtype=np.int32)
    if both_strands:
        rows[reverse_complements(vocabulary, k)] = rows[vocabulary]
    return rows


def add_occurrences(sequences: Texts, labels: Ints, k: int, counts: Ints) -> None:
    """Count every k-mer into `counts`, of shape (4**k + 1, classes)."""
    nothing = np.empty(0, np.int32)
    _count(sequences.data, sequences.starts, sequences.ends, labels, k, nothing, nothing,
           np.empty(STRETCH, np.int32), counts)  # fmt: skip


def occurrences(batches: Iterable[Any], k: int, classes: int) -> Ints:
    """Shape (4**k, classes), from batches of labelled records."""
    counts = np.zeros((4**k + 1, classes), np.int64)
    for batch in batches:
        add_occurrences(batch.records.letters, batch.labels, k, counts)
    return counts[:-1]


def add_holders(sequences: Texts, labels: Ints, k: int, row_of_kmer: Ints, counts: Ints) -> None:
    """Count each k-mer once in a record, into `counts` of shape (vocabulary + 1, classes)."""
    _count(sequences.data, sequences.starts, sequences.ends, labels, k, row_of_kmer,
           np.zeros(len(counts), np.int32), np.empty(STRETCH, np.int32), counts)  # fmt: skip


@kernel
def _count(
    data: Bytes, starts: Ints, ends: Ints, labels: Ints, k: int, row_of_kmer: Ints,
    last_holder: Ints, rows: Ints, counts: Ints,
) -> int:  # fmt: skip
    for record in range(len(starts)):
        kmer, run, label = 0, 0, unsigned(labels[record])
        for start in range(starts[record], ends[record], STRETCH):
            stop = min(start + STRETCH, ends[record])
            count, _, kmer, run = read_kmers(data, start, stop, k, kmer, run, rows)
            if not len(row_of_kmer):
                for index in range(count):
                    counts[unsigned(rows[index]), label] += 1
                continue
            for index in range(count):
                rows[index] = row_of_kmer[unsigned(rows[index])]
            for index in range(count):
                row = unsigned(rows[index])
                counts[row, label] += last_holder[row] != record + 1
                last_holder[row] = record + 1
    return 0
