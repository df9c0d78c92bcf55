"""A table from each seed of the reference genomes to the set of classes that hold it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dnaclass.features.seeds import SPANS, SPARE_BITS, Seeds, seeds_in
from dnaclass.formats.stored import Stored
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array, Bytes, Floats, Ints
from dnaclass.runtime.kernel import inlined, kernel, prefetch, unsigned

SLOTS = 16  # a bucket is one cache line
# A set is known by its number. Then comes a set for each class alone, and then the others.
ABSENT, ADAPTER, FIRST_CLASS = range(3)
MOST_SETS = 1 << SPARE_BITS
# A seed covers all but this many bases at each end, so that two lone hits, which may be chance,
# weigh less than one match as long as both.
EDGE = 2
_RECENT_BITS = 10
_AHEAD = 96  # buckets on their way from memory


@dataclass
class Matches:
    """What the seeds of some records found."""

    hits: Floats  # (records, classes): the seeds that each class holds
    covered: Floats  # (records, classes): the bases that those seeds cover
    informative: Floats  # (records,): the bases that any seed covers, but an adapter's


@dataclass
class MatchIndex(Stored, tag="match-index", keys="span classes buckets set_starts set_members"):
    """A slot holds some bits of a seed's hash, and below them the number of its set.

    A seed has one bucket, so a look-up is one read from memory. The few that found theirs full were
    left out for all classes alike.
    """

    span: int
    classes: int
    buckets: Array  # (buckets, SLOTS) of uint32
    set_starts: Ints  # set i is set_members[set_starts[i]:set_starts[i + 1]]; 2**n sets
    set_members: Array

    def __post_init__(self) -> None:
        """Kernels check no index, and stay in bounds whatever the buckets hold."""
        sets, starts = len(self.set_starts) - 1, self.set_starts
        if not (
            self.span in SPANS
            and self.buckets.dtype == np.uint32
            and self.set_members.dtype == np.uint16
            and self.buckets.shape[1:] == (SLOTS,)
            and len(self.buckets)
            and sets.bit_count() == 1
            and FIRST_CLASS < sets <= MOST_SETS
            and (np.diff(starts, prepend=0, append=len(self.set_members)) >= 0).all()
            and self.set_members.max() < self.classes
        ):
            raise ValueError("the index of matches is inconsistent")

    def look_up(self, text: Bytes) -> Iterator[tuple[Seeds, Array]]:
        """The seeds and the numbers of their sets, a stretch at a time."""
        for seeds in seeds_in(text, self.span):
            sets = np.empty(len(seeds.hashes), np.uint16)
            _look_up(seeds.hashes, self.buckets, len(self.set_starts) - 2, sets)
            yield seeds, sets

    def matches(self, mates: Sequence[Texts]) -> Matches:
        """Of `joined_letters`, added up over the mates of each record."""
        hits, covered = np.zeros((2, len(mates[0]), self.classes))
        informative, core = np.zeros(len(mates[0])), self.span - 2 * EDGE
        for letters in mates:
            latest, recent = np.full(self.classes + 1, -core), np.zeros(1 << _RECENT_BITS, "u8")
            for seeds, sets in self.look_up(letters.data):
                _count(
                    seeds.places, seeds.hashes, sets, letters.ends, core, self.set_starts,
                    self.set_members, latest, recent, hits, covered, informative,
                )  # fmt: skip
        return Matches(hits, covered, informative)


@inlined
def bucket_of(seed: np.uint64, buckets: int) -> np.uint64:
    """Rises with the hash, so sorted seeds fill the table from start to end."""
    return (seed >> unsigned(32)) * unsigned(buckets) >> unsigned(32)


@inlined
def fingerprint_of(seed: np.uint64, last_set: int) -> np.uint32:
    """The hash's lowest bits, which say least about the bucket, moved above a set's number."""
    return np.uint32((seed >> unsigned(SPARE_BITS)) * unsigned(last_set + 1) & unsigned(2**32 - 1))


@kernel
def _look_up(hashes: Array, buckets: Array, last_set: int, sets: Array) -> int:
    for index in range(len(hashes)):
        coming = hashes[unsigned(min(index + _AHEAD, len(hashes) - 1))]
        prefetch(buckets, np.int64(bucket_of(coming, len(buckets))))  # type: ignore[arg-type]
        bucket = bucket_of(hashes[index], len(buckets))
        fingerprint, least = fingerprint_of(hashes[index], last_set), np.uint32(2**32 - 1)
        # A constant count would be unrolled. A bounded one becomes vector instructions.
        for slot in range(min(SLOTS, buckets.shape[1])):
            least = min(least, np.uint32(buckets[bucket, slot] ^ fingerprint))
        sets[index] = least * (least <= last_set)
    return 0


@kernel
def _count(
    places: Ints, hashes: Array, sets: Array, ends: Ints, core: int, set_starts: Ints,
    set_members: Array, latest: Ints, recent: Array, hits: Floats, covered: Floats,
    informative: Floats,
) -> int:  # fmt: skip
    """Add up each run of seeds with one set at once.

    `latest` holds the place of each class's last hit, and then of the last seed. A run that opens
    as a recent one did is skipped, or one chance match in a tandem repeat would cover a read.
    """
    index, row, any_class = 0, 0, unsigned(len(latest) - 1)
    while index < len(places):
        first, opener, number = (
            places[unsigned(index)],
            hashes[unsigned(index)],
            sets[unsigned(index)],
        )
        while first >= ends[unsigned(row)]:
            row += 1
        start, last, end, bases = index, first, ends[unsigned(row)], 0
        index += 1
        while index < len(places) and sets[unsigned(index)] == number:
            place = places[unsigned(index)]
            if place >= end or hashes[unsigned(index)] == opener:
                break
            index, bases, last = index + 1, bases + min(core, place - last), place
        if number == ADAPTER or (number != ABSENT and _is_recent(opener ^ unsigned(row), recent)):
            continue
        informative[unsigned(row)] += bases + min(core, first - latest[any_class])
        latest[any_class] = last
        for member in range(set_starts[number], set_starts[unsigned(np.int64(number) + 1)]):
            label = set_members[unsigned(member)]
            hits[unsigned(row), label] += index - start
            covered[unsigned(row), label] += bases + min(core, first - latest[label])
            latest[label] = last
    return 0


@inlined
def _is_recent(key: np.uint64, recent: Array) -> bool:
    slot = key >> unsigned(64 - _RECENT_BITS)
    is_recent, recent[slot] = recent[slot] == key, key
    return bool(is_recent)
