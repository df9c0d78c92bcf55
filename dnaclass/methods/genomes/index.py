"""A table from each seed of the reference genomes to the set of classes that hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.io.stored import Paged, Stored
from dnaclass.io.texts import Texts
from dnaclass.methods.genomes.syncmers import SPANS, SPARE_BITS, seeds_in
from dnaclass.runtime.arrays import (
    Array,
    Flags,
    Floats,
    Ints,
    inlined,
    prefetch,
    scrambled,
    unsigned,
)
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle, lazy

SPECIES_IDENTITY = 0.95  # Jain et al. 2018
SLOTS = 16  # a bucket is one cache line
# A set is known by its number. Then comes a set for each class alone, and then the others.
ABSENT, ADAPTER, FIRST_CLASS = range(3)
SETS_PER_PAGE = (1 << SPARE_BITS) - 1  # as many as a slot can number
# A seed covers all but this many bases at each end, so that two lone hits, which may be chance,
# weigh less than one match as long as both.
EDGE = 2
_RECENT_BITS = 10
_AHEAD = 96  # buckets on their way from memory


# The columns of a run: neighbouring seeds of one record that have one set.
ROW, SET, HITS, FIRST, LAST, INNER = range(6)


@dataclass
class MatchScoring(Stored, tag="match-scoring", keys="informative needed weights"):
    informative: list[float]  # bases of a record,
    needed: list[float]  # and those of them that seeds of 20 must cover
    # In log odds: a hit; how much less that is worth where errors hide many; a hit in a record that
    # matches too little; composition, for each root of a word. Then the least chance of a wrong
    # class, and what is added where little is covered, as mobile elements match the wrong species.
    weights: list[float]

    def least_covered(self, informative: Ints, span: int) -> Floats:
        """Longer seeds are found less often, and are seldom chance. One is never enough."""
        needed = np.maximum(np.multiply(self.needed, SPANS[0] / span), span)
        if (most := informative.max(initial=0)) < len(informative):  # reads have few lengths
            return np.interp(np.arange(most + 1), self.informative, needed).take(informative)
        return np.interp(informative, self.informative, needed)


@bundle
class Hits:
    """For each record, the classes that hold any of its seeds."""

    starts: Ints  # of each record's part of the next three
    labels: Ints
    hits: Ints  # the seeds that the class holds
    covered: Ints  # the bases that those seeds cover
    informative: Ints  # for each record: the bases that any seed covers, but an adapter's
    runs: Ints  # in the order of their records
    markers: list[Ints]  # for each hit among the slots asked for: its slot, record and offset

    @property
    def rows(self) -> Ints:
        return np.repeat(np.arange(len(self.informative)), np.diff(self.starts))


@dataclass
class MatchIndex(
    Stored, tag="match-index", keys="span classes buckets set_starts set_members pages"
):
    """A slot holds some bits of a seed's hash, and below them the number of its set.

    A seed has one bucket, so a look-up is one read from memory. The few that found theirs full were
    left out for all classes alike.
    """

    span: int
    classes: int
    buckets: Paged  # (buckets, SLOTS) of uint32
    set_starts: Ints  # set i is set_members[set_starts[i]:set_starts[i + 1]]; 2**n sets
    set_members: Array
    pages: Paged | None  # for each slot, where the sets are more than one page

    def __post_init__(self) -> None:
        """Kernels check no index, and stay in bounds whatever the buckets hold."""
        if not isinstance(self.buckets, Paged):  # format 2 had no checksums for its blocks
            self.buckets = Paged(self.buckets)
        sets, starts, buckets = len(self.set_starts) - 1, self.set_starts, self.buckets.array
        if not (
            self.span in SPANS
            and buckets.dtype == np.uint32
            and self.set_members.dtype == np.uint16
            and buckets.shape[1:] == (SLOTS,)
            and len(buckets)
            and sets.bit_count() == 1
            and sets > FIRST_CLASS
            and (np.diff(starts, prepend=0, append=len(self.set_members)) >= 0).all()
            and self.set_members.max() < self.classes
        ):
            raise ValueError("the index of matches is inconsistent")

    @lazy
    def set_sizes(self) -> Ints:
        return np.diff(self.set_starts)

    @lazy
    def usual_set_size(self) -> float:
        """Of a seed; the first buckets are a random sample."""
        rows = np.arange(min(256, len(self.buckets.array)))
        slots = self.buckets.need(rows)[rows]
        sizes = self.set_sizes[slots & last_set_of(self.set_starts)]
        return float(sizes.sum() / (slots != 0).sum().clip(1))

    def holds(self, sets: Ints, labels: Ints) -> Flags:
        """Whether each set has the class beside it."""
        pairs = np.repeat(np.arange(len(self.set_sizes)), self.set_sizes) * self.classes
        pairs, wanted = pairs + self.set_members, sets * self.classes + labels
        return pairs.take(pairs.searchsorted(wanted), mode="clip") == wanted  # type: ignore[no-any-return]

    def look_up(self, hashes: Array, with_slots: bool = True) -> tuple[Ints, Ints]:
        """The number of each seed's set and, if asked, its slot unless it is absent."""
        buckets, sets = self.buckets.array, np.empty(len(hashes), np.int32)
        if not self.buckets.is_whole:
            self.buckets.need(bucket_of(hashes, len(buckets)).astype(np.int64))  # type: ignore[arg-type]
        slots = np.empty(len(hashes) * bool(with_slots or self.pages), np.int64)
        _look_up(hashes, buckets, last_set_of(self.set_starts), sets, slots)
        if self.pages:
            shared = np.flatnonzero(sets)
            pages = self.pages.need(slots[shared])[slots[shared]].astype(np.int64)
            sets[shared] = (sets[shared] + SETS_PER_PAGE * pages) % len(self.set_sizes)
        return sets, slots

    def hits(self, mates: Sequence[Texts], slots_below: int = 0, in_repeats: bool = False) -> Hits:
        """Of `joined_letters`, added up over the mates of each record.

        Only `in_repeats` do seeds of low complexity count, and those that a repeat brings back.
        """
        markers = []
        count, core = len(mates[0]), self.span - 2 * EDGE
        informative, parts, offset = np.zeros(count, np.int64), [np.empty((0, INNER + 1), "i8")], 0
        for letters in mates:
            latest, recent = np.array([-core]), np.zeros(1 << _RECENT_BITS, np.uint64)
            for seeds in seeds_in(letters.data, self.span, in_repeats):
                runs = np.empty((len(seeds.places), INNER + 1), np.int64)
                sets, slots = self.look_up(seeds.hashes, slots_below > 0)
                keys = scrambled(seeds.places).view(np.uint64) if in_repeats else seeds.hashes
                found = _find_runs(
                    seeds.places, keys, sets, letters.ends, core, offset, latest, recent,
                    informative, runs,
                )  # fmt: skip
                parts.append(runs[:found].copy())
                if slots_below:
                    listed = np.empty((len(slots) + 1, 3), np.int64)
                    found = _list_below(
                        slots, sets, slots_below, seeds.places, letters.starts, letters.ends, listed
                    )
                    markers.append(listed[:found].copy())
            offset += len(letters.data) + core
        runs = np.concatenate(parts)
        if len(mates) > 1:
            runs = runs[np.argsort(runs[:, ROW], kind="stable")]
        room = min(self.set_sizes[runs[:, SET]].sum(), count * self.classes)
        starts, table = np.zeros(count + 1, np.int64), np.empty((3, room), np.int64)
        entries, latest = np.full((2, self.classes), -1)
        _add_up(runs, core, self.set_starts, self.set_members, entries, latest, starts, table)
        labels, hits, covered = table[:, : starts[-1]]
        return Hits(starts, labels, hits, covered, informative, runs, markers)


def last_set_of(set_starts: Ints) -> int:
    """The greatest number that a slot holds, all of whose bits are set."""
    return min(len(set_starts) - 2, SETS_PER_PAGE)


@inlined
def bucket_of(seed: np.uint64, buckets: int) -> np.uint64:
    """Rises with the hash, so sorted seeds fill the table from start to end."""
    return (seed >> unsigned(32)) * unsigned(buckets) >> unsigned(32)


@inlined
def fingerprint_of(seed: np.uint64, last_set: int) -> np.uint32:
    """The hash's lowest bits, which say least about the bucket, moved above a set's number."""
    return np.uint32((seed >> unsigned(SPARE_BITS)) * unsigned(last_set + 1) & unsigned(2**32 - 1))


@kernel
def _look_up(hashes: Array, buckets: Array, last_set: int, sets: Ints, slots: Ints) -> int:
    beyond = np.uint32(last_set + 1)
    for index in range(len(hashes)):
        coming = hashes[unsigned(min(index + _AHEAD, len(hashes) - 1))]
        prefetch(buckets, np.int64(bucket_of(coming, len(buckets))))  # type: ignore[arg-type]
        bucket = bucket_of(hashes[index], len(buckets))
        fingerprint, least = fingerprint_of(hashes[index], last_set), np.uint32(2**32 - 1)
        # A constant count would be unrolled. A bounded one becomes vector instructions.
        if len(slots):
            for slot in range(min(SLOTS, buckets.shape[1])):
                number = min(np.uint32(buckets[bucket, slot] ^ fingerprint), beyond)
                least = min(least, np.uint32(number * SLOTS + slot))
            sets[index] = least // SLOTS & last_set
            slots[index] = np.int64(bucket) * SLOTS + (least & SLOTS - 1)
        else:
            for slot in range(min(SLOTS, buckets.shape[1])):
                least = min(least, np.uint32(buckets[bucket, slot] ^ fingerprint))
            sets[index] = least * (least <= last_set)
    return 0


@kernel
def _list_below(
    slots: Ints, sets: Ints, limit: int, places: Ints, starts: Ints, ends: Ints, listed: Ints
) -> int:
    count = row = 0
    for index in range(len(slots)):  # without a branch, which would often be guessed wrong
        listed[unsigned(count), 0], listed[unsigned(count), 2] = slots[index], places[index]
        count += int((slots[index] < limit) & (sets[index] > ADAPTER))
    for index in range(count):
        while listed[index, 2] >= ends[unsigned(row)]:
            row += 1
        listed[index, 1] = row
        listed[index, 2] -= starts[unsigned(row)]
    return count


@kernel
def _find_runs(
    places: Ints, hashes: Array, sets: Array, ends: Ints, core: int, offset: int, latest: Ints,
    recent: Array, informative: Ints, runs: Ints,
) -> int:  # fmt: skip
    """`latest` holds the place of the last seed. A run that opens as a recent one did is skipped,
    or one chance match in a tandem repeat would cover a read.
    """
    index = row = count = 0
    while index < len(places):
        start, first, number = index, places[unsigned(index)], sets[unsigned(index)]
        while first >= ends[unsigned(row)]:
            row += 1
        opener, last, end, bases = hashes[unsigned(index)], first, ends[unsigned(row)], 0
        index += 1
        while index < len(places) and sets[unsigned(index)] == number:
            place = places[unsigned(index)]
            if place >= min(end, last + 2 * core) or hashes[unsigned(index)] == opener:
                break
            index, bases, last = index + 1, bases + min(core, place - last), place
        if number == ADAPTER or (number != ABSENT and _is_recent(opener ^ unsigned(row), recent)):
            continue
        informative[unsigned(row)] += bases + min(core, first - latest[0])
        latest[0], run = last, runs[unsigned(count)]
        run[ROW], run[SET], run[HITS] = row, number, index - start
        run[FIRST], run[LAST], run[INNER] = offset + first, offset + last, bases
        count += int(number != ABSENT)
    return count


@kernel
def _add_up(
    runs: Ints, core: int, set_starts: Ints, set_members: Array, entries: Ints, latest: Ints,
    starts: Ints, table: Ints,
) -> int:  # fmt: skip
    """For each class, `entries` has its last entry in the result and `latest` its last hit."""
    index, count, labels, hits, covered = 0, 0, table[0], table[1], table[2]
    for row in range(len(starts) - 1):
        while index < len(runs) and runs[unsigned(index), ROW] == row:
            run = runs[unsigned(index)]
            for member in range(set_starts[unsigned(run[SET])], set_starts[unsigned(run[SET] + 1)]):
                label = set_members[unsigned(member)]
                if entries[label] < starts[row]:
                    entries[label], latest[label] = count, run[FIRST] - core
                    labels[count], hits[count], covered[count] = label, 0, 0
                    count += 1
                entry = unsigned(entries[label])
                hits[entry] += run[HITS]
                covered[entry] += run[INNER] + min(core, run[FIRST] - latest[label])
                latest[label] = run[LAST]
            index += 1
        starts[row + 1] = count
    return 0


@inlined
def _is_recent(key: np.uint64, recent: Array) -> bool:
    slot = key >> unsigned(64 - _RECENT_BITS)
    is_recent, recent[slot] = recent[slot] == key, key
    return bool(is_recent)
