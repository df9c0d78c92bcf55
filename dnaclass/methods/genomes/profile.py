"""What a sample consists of: share out the records that fit several classes equally."""

from collections.abc import Sequence

import numpy as np

from dnaclass.io.records import Records, total_lengths
from dnaclass.learning.predictor import Abundances, Pool
from dnaclass.methods.genomes.index import Hits, MatchIndex, MatchScoring
from dnaclass.methods.genomes.syncmers import mates_letters
from dnaclass.runtime.arrays import Floats, Ints, places_within, scrambled, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle

_MOST_STEPS, _MOST_WORK = 5_000, 200_000_000
_SETTLED = 1e-8  # of all the records


@bundle
class MatchSets:
    """The distinct ways in which records match the classes, each with its records and bases."""

    keys: Ints
    sizes: Ints
    members: Ints  # back to back: twice a class that is matched, and 1 more if none has more hits
    amounts: Floats  # (2, sets)

    @classmethod
    def of(cls, found: Hits, needed: Floats, amounts: Floats) -> "MatchSets":
        keys, sizes = np.empty((2, len(needed)), np.int64)
        members = np.empty(len(found.labels), np.int64)
        count = _list_matches(
            needed, found.starts, found.labels, found.hits, found.covered, keys, sizes, members
        )
        return cls.merged([cls(keys, sizes, members[:count], amounts)])

    @classmethod
    def merged(cls, parts: Sequence["MatchSets"]) -> "MatchSets":
        keys, sizes, members, amounts = map(
            np.hstack, zip(*(vars(p).values() for p in parts), strict=True)
        )
        keys, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        entries = np.repeat((np.cumsum(sizes) - sizes)[firsts], sizes[firsts]) + places_within(
            sizes[firsts]
        )
        sums = np.array([np.bincount(places, each, len(keys)) for each in amounts], np.float64)
        return cls(keys, sizes[firsts], members[entries], sums)

    def twins(self, classes: int) -> Ints:
        """For each class, the first that matches the same records in the same way."""
        marks = np.zeros(classes, np.int64)
        np.add.at(marks, self.members >> 1, scrambled(2 * self.owners + (self.members & 1)))
        _, firsts, places = np.unique(marks, return_index=True, return_inverse=True)
        return firsts[places]

    @property
    def owners(self) -> Ints:
        """The set of each member."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def shared_out(self, lengths: Floats) -> Floats:
        """Shape (2, classes): records and bases, by expectation maximisation.

        Only classes with a length take part. A stretch that genomes share is read in proportion to
        their depths, which are their records over their lengths (Bray et al. 2016).
        """
        sets, classes, count = self.owners, self.members >> 1, len(self.sizes)
        is_best, is_present = (self.members & 1) > 0, lengths[classes] > 0
        has_best = np.bincount(sets, is_best & is_present, count) > 0
        kept = is_present & (is_best | ~has_best[sets])
        sets, classes, records = sets[kept], classes[kept], self.amounts[0]
        found: Floats = np.ones(len(lengths))
        for _ in range(min(_MOST_STEPS, max(20, _MOST_WORK // (len(sets) + len(lengths))))):
            claims = found[classes] / lengths[classes] + 1e-300
            claims /= np.bincount(sets, claims, count)[sets]
            before, found = found, np.bincount(classes, claims * records[sets], len(lengths)) * 1.0
            if np.abs(found - before).sum() <= _SETTLED * records.sum():
                break
        return np.array([found, np.bincount(classes, claims * self.amounts[1, sets], len(lengths))])


@kernel
def _list_matches(
    needed: Floats, starts: Ints, labels: Ints, hits: Ints, covered: Ints, keys: Ints, sizes: Ints,
    members: Ints,
) -> int:  # fmt: skip
    count = 0
    for row in range(len(needed)):
        most, first, key = 0, count, unsigned(0)
        for entry in range(starts[row], starts[row + 1]):
            most = max(most, hits[entry] * (covered[entry] >= needed[row]))
        for entry in range(starts[row], starts[row + 1]):
            if covered[entry] >= needed[row]:
                members[count] = 2 * labels[entry] + (hits[entry] == most)
                mixed = unsigned(members[count] + 1) * unsigned(0x9E3779B97F4A7C15)
                key += (mixed ^ mixed >> unsigned(29)) * unsigned(0xBF58476D1CE4E5B9) >> unsigned(1)
                count += 1
        keys[row], sizes[row] = np.int64(key >> unsigned(1)), count - first
    return count


class Sample(Pool[Abundances]):
    def __init__(self, index: MatchIndex, scoring: MatchScoring) -> None:
        self._index, self._scoring, self._needed = index, scoring, 0.0
        nothing = np.empty(0, np.int64)
        self._sets = [MatchSets(nothing, nothing, nothing, np.empty((2, 0)))]

    def measure(self, mates: Sequence[Records], copies: Ints) -> tuple[MatchSets, float]:
        found = self._index.hits(mates_letters(mates))
        amounts = np.array([copies, copies * total_lengths(mates)], np.float64)
        needed = self._scoring.least_covered(found.informative, self._index.span)
        return MatchSets.of(found, needed, amounts), float(
            needed @ (copies * (found.informative > 0))
        )

    def add(self, measured: tuple[MatchSets, float]) -> None:
        self._sets.append(measured[0])
        self._needed += measured[1]
        # Merging only when they have doubled keeps the work linear.
        if sum(len(part.keys) for part in self._sets) > 2 * len(self._sets[0].keys):
            self._sets = [MatchSets.merged(self._sets)]

    def result(self) -> Abundances:
        sets, classes = MatchSets.merged(self._sets), self._index.classes
        twins = sets.twins(classes)
        records, bases = sets.shared_out(1.0 * (twins == np.arange(classes)))
        return Abundances(np.array([records, bases, records]), twins, bases > self._needed)
