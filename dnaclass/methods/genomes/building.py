"""Build the index of matches: gather every seed with its class, sort them, and name their sets."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from dnaclass.io.stored import Paged
from dnaclass.io.texts import Texts, as_array
from dnaclass.methods.genomes.index import (
    ADAPTER,
    FIRST_CLASS,
    SETS_PER_PAGE,
    SLOTS,
    MatchIndex,
    bucket_of,
    fingerprint_of,
    last_set_of,
)
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED, SIMPLE, Seeds, seeds_in
from dnaclass.runtime.arrays import Array, Flags, Ints, places_within, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map

MOST_CLASSES = 65_000
_SEEDS_PER_BUCKET = 9.5  # one seed in 300 then finds its bucket full
_SEEDS_PER_BIN = 1 << 22  # sorted in well under a second
_LEAST_BINS = 4
_FILTER_BITS = 16
_SET_BITS = unsigned(SETS_PER_PAGE)
_ARRAY_SEEDS, _ARRAY_BASES = 20, 150  # so many simple seeds, over more than a short read's length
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


def entries_of(letters: Texts, labels: Ints, span: int) -> Iterator[Seeds]:
    """Each seed's hash with its class's set in the spare bits. See `joined_letters`."""
    numbers = (labels + FIRST_CLASS).astype(np.uint64)
    for seeds in seeds_in(letters.data, span, marks_simple=True):
        is_kept = _clear_of_adapters(seeds, span)
        simple = np.flatnonzero(seeds.hashes & SIMPLE)
        is_kept[simple] &= _in_arrays(seeds.places[simple])
        entries = np.repeat(numbers, seeds.counts_in(letters)) | seeds.hashes & ~SIMPLE
        yield Seeds(seeds.places[is_kept], entries[is_kept])


def _in_arrays(places: Ints) -> Flags:
    """A short repeat is in every genome by chance, but satellites and telomeres are long."""
    ends = np.searchsorted(places, places + _ARRAY_BASES)
    is_first = ends - np.arange(len(places)) >= _ARRAY_SEEDS
    is_first &= places.take(ends, mode="clip") - places >= _ARRAY_BASES
    is_first &= places.take(ends, mode="clip") - places < 2 * _ARRAY_BASES
    return np.maximum.accumulate(ends * is_first) > np.arange(len(places))


@functools.cache
def _adapter_seeds(span: int) -> tuple[Array, Flags]:
    """Their sorted hashes, and a flag for the leading bits of each."""
    hashes = np.sort(next(seeds_in(as_array(bytearray(_ADAPTERS)), span)).hashes)
    flags = np.zeros(1 << _FILTER_BITS, np.bool_)
    flags[hashes >> (64 - _FILTER_BITS)] = True
    return hashes, flags


def _clear_of_adapters(seeds: Seeds, span: int) -> Flags:
    """Beside an adapter lies a barcode, which the reads of any species may carry too."""
    hashes, flags = _adapter_seeds(span)
    suspects = np.flatnonzero(flags.take((seeds.hashes >> (64 - _FILTER_BITS)).view(np.int64)))
    adapters = seeds.places[suspects[np.isin(seeds.hashes[suspects], hashes)]]
    if not len(adapters):
        return np.ones(len(seeds.places), np.bool_)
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
    parts, sets, numbered = bins.emptied(), _Sets(classes), []
    progress.begin("Sorting the words", len(parts))
    for grouped in ordered_map(_Groups, (parts.pop(0) for _ in range(len(parts))), threads):
        numbered.append(sets.numbered(grouped))
        progress.done += 1
    set_starts, set_members = sets.finish()
    buckets = _empty_buckets(int(sum(len(each) for each, _ in numbered) / _SEEDS_PER_BUCKET) + 1)
    pages = np.zeros(buckets.size * (sets.count > SETS_PER_PAGE + 1), np.uint16)
    progress.begin("Filling the index", len(numbered))
    while numbered:
        _fill(*numbered.pop(0), last_set_of(set_starts), buckets, pages)
        progress.done += 1
    paged = Paged(pages) if len(pages) else None
    return MatchIndex(span, classes, Paged(buckets), set_starts, set_members, paged)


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


class _Groups:
    """The distinct seeds of one bin, and the distinct sets of classes that share any of them."""

    def __init__(self, entries: Array) -> None:
        entries.sort()
        self.seeds, members = np.empty_like(entries), np.empty(len(entries), np.uint16)
        shared, counts = np.empty((4, len(entries) // 2 + 1), np.int64), np.zeros(1, np.int64)
        self.seeds.resize(_group(entries, self.seeds, members, shared, counts), refcheck=False)
        self.shared, keys, starts, sizes = shared[:, : counts[0]]
        self.keys, firsts, self.places = np.unique(keys, return_index=True, return_inverse=True)
        self.starts, self.sizes, self.members = starts[firsts], sizes[firsts], members


class _Sets:
    """Numbers for the sets of classes that share a seed, in the order that they turn up."""

    def __init__(self, classes: int) -> None:
        self._keys = self._numbers = np.empty(0, np.int64)  # sorted by the hash of the members
        self._sizes = [np.zeros(FIRST_CLASS, np.int64), np.ones(classes, np.int64)]
        self._members = [np.arange(classes, dtype=np.uint16)]
        self.count = FIRST_CLASS + classes

    def numbered(self, groups: _Groups) -> tuple[Array, Array]:
        """Each seed with its set's number on its page, and the pages if any is not the first."""
        places = np.searchsorted(self._keys, groups.keys)
        new = np.flatnonzero(places == np.searchsorted(self._keys, groups.keys, "right"))
        self._keys = np.insert(self._keys, places[new], groups.keys[new])
        self._numbers = np.insert(self._numbers, places[new], self.count + np.arange(len(new)))
        self.count += len(new)
        self._sizes.append(sizes := groups.sizes[new])
        self._members.append(
            groups.members[np.repeat(groups.starts[new], sizes) + places_within(sizes)]
        )
        numbers = self._numbers[np.searchsorted(self._keys, groups.keys)][groups.places]
        page, number = np.divmod(numbers - 1, SETS_PER_PAGE)
        groups.seeds[groups.shared] |= (number + 1).astype(np.uint64)
        pages = np.zeros(len(groups.seeds) * page.any(), np.uint16)
        pages[groups.shared[page > 0]] = page[page > 0]
        return groups.seeds, pages

    def finish(self) -> tuple[Ints, Array]:
        """The starts and the members. Empty sets make their number a power of two."""
        padding = 1, (1 << (self.count - 1).bit_length()) - self.count
        return np.cumsum(np.pad(np.concatenate(self._sizes), padding)), np.hstack(self._members)


@kernel
def _group(entries: Array, seeds: Array, members: Array, shared: Ints, counts: Ints) -> int:
    """A seed of several classes is listed in `shared`: its place, and its set's key and members."""
    index = kept = listed = 0
    while index < len(entries):
        first, seed = entries[index], entries[index] & ~_SET_BITS
        key, size, last = _MIXER, 0, unsigned(0)
        while index < len(entries) and entries[unsigned(index)] & ~_SET_BITS == seed:
            number = entries[unsigned(index)] & _SET_BITS
            if number != last:
                members[listed + size] = np.int64(number) - FIRST_CLASS & SETS_PER_PAGE
                key, size, last = (key ^ key >> unsigned(29) ^ number) * _MIXER, size + 1, number
            index += 1
        seeds[unsigned(kept)] = first
        if size > 1 and first & _SET_BITS != ADAPTER:
            seeds[unsigned(kept)], row = seed, shared[:, counts[0]]
            row[0], row[1], row[2], row[3] = kept, np.int64(key >> unsigned(1)), listed, size
            counts[0] += 1
            listed += size
        kept += 1
    return kept


@kernel
def _fill(entries: Array, own_pages: Array, last_set: int, buckets: Array, pages: Array) -> int:
    bucket, slot = unsigned(len(buckets)), 0
    for index, entry in enumerate(entries):
        previous, bucket = bucket, bucket_of(entry, len(buckets))
        slot *= int(bucket == previous)
        while slot < SLOTS and buckets[bucket, slot]:  # the bin before may have begun this bucket
            slot += 1
        if slot < SLOTS:
            buckets[bucket, slot] = fingerprint_of(entry, last_set) | np.uint32(entry & _SET_BITS)
            if len(own_pages):
                pages[np.int64(bucket) * SLOTS + slot] = own_pages[index]
            slot += 1
    return 0
