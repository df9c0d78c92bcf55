"""Build the index of matches: gather every seed with its class, sort them, and name their sets."""

import functools
from collections.abc import Iterable

import numpy as np

from dnaclass.io.stored import Paged
from dnaclass.io.texts import Texts, as_array
from dnaclass.methods.genomes.index import (
    ADAPTER,
    FIRST_CLASS,
    MOST_SETS,
    SLOTS,
    MatchIndex,
    bucket_of,
    fingerprint_of,
)
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED, Seeds, seeds_in
from dnaclass.runtime.arrays import Array, Flags, Ints, Rows, inlined, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map

MOST_CLASSES = 20_000
_SEEDS_PER_BUCKET = 9.5  # one seed in 300 then finds its bucket full
_SEEDS_PER_BIN = 1 << 22  # sorted in well under a second
_LEAST_BINS = 4
_FILTER_BITS = 16
_MOST_MEMBERS = 1 << 22  # of all the sets together
_SET_BITS = unsigned(MOST_SETS - 1)
_MIXER = unsigned(0x2545F4914F6CDD1D)

# Draft assemblies hold adapters too, so these belong to no class: Illumina's TruSeq, Nextera and
# small RNA adapters with the flow cell's ends, Nanopore's ligation adapter and PacBio's hairpin.
_ADAPTERS = b"""
AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC ATCTCGTATGCCGTCTTCTGCTTGAAAAAAAAAA
AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGTAGATCTCGGTGGTCGCCGTATCATTAAAAAAAAAA
CTGTCTCTTATACACATCTCCGAGCCCACGAGAC CTGTCTCTTATACACATCTGACGCTGCCGACGA
TGGAATTCTCGGGTGCCAAGGAACTCCAGTCAC GATCGTCGGACTGTAGAACTCTGAACGTGTAGATCTCGGTGGTCGCCGTATCATT
AATGTACTTCGTTCAGTTACGTATTGCT ATCTCTCTCAACAACAACAACGGAGGAGGAGGAAAAGAGAGAGAT
"""


def memory_needed(bases: int) -> int:
    """In bytes: the gathered seeds, and the table if none of them repeats."""
    return int(bases / BASES_PER_SEED * (8 + 4 * SLOTS / _SEEDS_PER_BUCKET))


def entries_of(letters: Texts, labels: Ints, span: int) -> Array:
    """Each seed's hash with its class's set in the spare bits, sorted. See `joined_letters`."""
    parts: list[Array] = [np.empty(0, np.uint64)]
    numbers = (labels + FIRST_CLASS).astype(np.uint64)
    for seeds in seeds_in(letters.data, span, drops_simple=True):
        entries = np.repeat(numbers, seeds.counts_in(letters)) | seeds.hashes
        parts.append(entries[_clear_of_adapters(seeds, span)])
    return _sorted(np.concatenate(parts))


@functools.cache
def _adapter_seeds(span: int) -> tuple[Array, Flags]:
    """Their sorted hashes, and a flag for the leading bits of each."""
    hashes = np.sort(next(seeds_in(as_array(bytearray(_ADAPTERS)), span)).hashes)
    flags = np.zeros(1 << _FILTER_BITS, np.bool_)
    flags[hashes >> (64 - _FILTER_BITS)] = True
    return hashes, flags


def _clear_of_adapters(seeds: Seeds, span: int) -> Rows:
    """Beside an adapter lies a barcode, which the reads of any species may carry too."""
    hashes, flags = _adapter_seeds(span)
    suspects = np.flatnonzero(flags.take((seeds.hashes >> (64 - _FILTER_BITS)).view(np.int64)))
    adapters = seeds.places[suspects[np.isin(seeds.hashes[suspects], hashes)]]
    if not len(adapters):
        return slice(None)
    before, after = (np.searchsorted(adapters, seeds.places + side * span) for side in (-2, 2))
    return np.asarray(before == after)


def build_index(
    entries: Iterable[Array], bases: int, classes: int, span: int, threads: int | None
) -> MatchIndex:
    """From sorted arrays of entries, which came from about this many bases."""
    bins = _Bins(bases // BASES_PER_SEED)
    for part in entries:
        bins.add(part)
    bins.add(_adapter_seeds(span)[0] | unsigned(ADAPTER))
    parts, sets = bins.emptied(), _Sets(classes)
    progress.begin("Sorting the words", len(parts))
    for index, part in enumerate(ordered_map(_sorted, parts, threads)):
        parts[index] = sets.named(part)
        progress.done += 1
    set_starts, set_members = sets.finish()
    buckets = _empty_buckets(int(sum(map(len, parts)) / _SEEDS_PER_BUCKET) + 1)
    progress.begin("Filling the index", len(parts))
    while parts:
        _fill(parts.pop(0), len(set_starts) - 2, buckets)
        progress.done += 1
    return MatchIndex(span, classes, Paged(buckets), set_starts, set_members)


def _sorted(entries: Array) -> Array:
    entries.sort()
    return entries


def _empty_buckets(count: int) -> Array:
    """Each on a cache line of its own."""
    slots = np.zeros((count + 1) * SLOTS, np.uint32)
    return slots[-slots.ctypes.data // 4 % SLOTS :][: count * SLOTS].reshape(count, SLOTS)


class _Bins:
    """Entries by ranges of their hashes, so that each range can be sorted, and freed, by itself."""

    def __init__(self, expected: int) -> None:
        count = max(_LEAST_BINS, expected // _SEEDS_PER_BIN)
        edges = np.arange(1, count, dtype=np.uint64) * unsigned(2**32 // count)
        self._edges = edges << unsigned(32)
        self._bins = [np.empty(int(1.05 * expected / count), np.uint64) for _ in range(count)]
        self._sizes = [0] * count

    def add(self, entries: Array) -> None:
        for index, part in enumerate(np.split(entries, np.searchsorted(entries, self._edges))):
            start, stop = self._sizes[index], self._sizes[index] + len(part)
            if stop > len(self._bins[index]):
                self._bins[index] = np.pad(self._bins[index][:start], (0, len(part) + stop // 4))
            self._bins[index][start:stop], self._sizes[index] = part, stop

    def emptied(self) -> list[Array]:
        return [self._bins.pop(0)[:size] for size in self._sizes]


class _Sets:
    """Numbers for the sets of classes that share a seed, in the order that they turn up.

    Hashes come in no meaningful order, so common sets turn up first. When the numbers run out, a
    seed gets a wide set: the union of all such sets that start with the same class. That may hide a
    difference between two classes, but never takes a seed from a class that holds it.
    """

    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._keys = np.zeros(2 * MOST_SETS, np.uint64)  # a hash table of sets, like the entries
        self._starts = np.zeros(MOST_SETS + 1, np.int64)
        self._members = np.empty(_MOST_MEMBERS, np.uint16)
        self._wide = np.zeros((classes, classes), np.bool_)
        self._count = 0  # of the numbered sets, which follow the single classes and the wide sets

    def named(self, entries: Array) -> Array:
        """From sorted entries, in place: each seed once, with the number of its set."""
        count = np.array([self._count])
        kept = _name_sets(
            entries, self._keys, self._starts, self._members, self._wide, count,
            np.empty(self._classes + 1, np.int64),
        )  # fmt: skip
        self._count = int(count[0])
        return entries[:kept]

    def finish(self) -> tuple[Ints, Array]:
        """The starts and the members. Empty sets make their number a power of two."""
        wide_owners, wide_members = np.nonzero(self._wide)
        sizes = np.concatenate([
            np.zeros(FIRST_CLASS + 1, np.int64),
            np.ones(self._classes, np.int64),
            np.bincount(wide_owners, minlength=self._classes),
            np.diff(self._starts[: self._count + 1]),
        ])  # fmt: skip
        sizes = np.pad(sizes, (0, (1 << (len(sizes) - 2).bit_length()) + 1 - len(sizes)))
        numbered = self._members[: self._starts[self._count]]
        members = np.concatenate([np.arange(self._classes), wide_members, numbered])
        return np.cumsum(sizes), members.astype(np.uint16)


@kernel
def _name_sets(
    entries: Array, keys: Array, starts: Ints, members: Array, wide: Flags, count: Ints, group: Ints
) -> int:
    index = kept = 0
    while index < len(entries):
        seed, size = entries[index] & ~_SET_BITS, 0
        while index < len(entries) and entries[unsigned(index)] & ~_SET_BITS == seed:
            number = np.int64(entries[unsigned(index)] & _SET_BITS)
            if not size or number != group[size - 1]:
                group[size] = number
                size += 1
            index += 1
        number = group[0]
        if size > 1 and number != ADAPTER:
            number = np.int64(_number_of(group[:size], keys, starts, members, wide, count))
        entries[unsigned(kept)] = seed | unsigned(number)
        kept += 1
    return kept


@inlined
def _number_of(
    group: Ints, keys: Array, starts: Ints, members: Array, wide: Flags, count: Ints
) -> int:
    key = _MIXER
    for number in group:
        key = (key ^ key >> unsigned(29) ^ unsigned(number)) * _MIXER
    key &= ~_SET_BITS
    slot = np.int64(key >> unsigned(32)) & len(keys) - 1
    while keys[slot]:
        if keys[slot] & ~_SET_BITS == key:
            return int(np.int64(keys[slot] & _SET_BITS))
        slot = slot + 1 & len(keys) - 1
    new, start = FIRST_CLASS + 2 * len(wide) + count[0], starts[count[0]]
    if new == MOST_SETS or start + len(group) > len(members):
        for number in group:
            wide[group[0] - FIRST_CLASS, number - FIRST_CLASS] = True
        return int(len(wide) + group[0])
    for index in range(len(group)):
        members[start + index] = group[index] - FIRST_CLASS
    count[0] += 1
    keys[slot], starts[count[0]] = key | unsigned(new), start + len(group)
    return int(new)


@kernel
def _fill(entries: Array, last_set: int, buckets: Array) -> int:
    bucket, slot = unsigned(len(buckets)), 0
    for entry in entries:
        previous, bucket = bucket, bucket_of(entry, len(buckets))
        slot *= int(bucket == previous)
        while slot < SLOTS and buckets[bucket, slot]:  # the bin before may have begun this bucket
            slot += 1
        if slot < SLOTS:
            buckets[bucket, slot] = fingerprint_of(entry, last_set) | np.uint32(entry & _SET_BITS)
            slot += 1
    return 0
