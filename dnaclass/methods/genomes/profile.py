"""What a sample consists of: the classes that are present, and the records that go to each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dnaclass.io.records import Records, total_lengths
from dnaclass.learning.predictor import Abundances, Pool
from dnaclass.methods.genomes.census import Census
from dnaclass.methods.genomes.coverage import Coverage, Genomes, Tally
from dnaclass.methods.genomes.index import EDGE, SPECIES_IDENTITY, Hits, MatchIndex, MatchScoring
from dnaclass.methods.genomes.syncmers import BASES_PER_SEED, mates_letters
from dnaclass.runtime.arrays import Floats, Ints, places_within, scrambled, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle, lazy

_MOST_STEPS, _MOST_WORK = 5_000, 200_000_000
_SETTLED = 1e-8  # of all the records
# Replication alone puts a genome's mean depth up to this far above its lower half's.
_UNEVEN = 4 / 3
_WORTH_A_REMARK, _MOST_REMARKS = 0.001, 3


@bundle
class MatchSets:
    """The distinct ways in which records match the classes, each with its records and bases."""

    keys: Ints
    sizes: Ints
    members: Ints  # back to back: twice a class that is matched, and 1 more if none has more hits
    amounts: Floats  # (2, sets)

    @classmethod
    def of(
        cls, found: Hits, needed: Floats, least: float, amounts: Floats
    ) -> tuple["MatchSets", Ints]:
        """Also each record's most hits in a class that it matches, that class, and its equals.

        A class with under `least` of those hits is another species, and no match.
        """
        keys, sizes = np.empty((2, len(needed)), np.int64)
        best = np.zeros((3, len(needed)), np.int64)
        members = np.empty(len(found.labels), np.int64)
        count = _list_matches(
            needed, least, found.starts, found.labels, found.hits, found.covered, keys, sizes,
            members, best,
        )  # fmt: skip
        return cls.merged([cls(keys, sizes, members[:count], amounts)]), best

    @classmethod
    def merged(cls, parts: Sequence["MatchSets"]) -> "MatchSets":
        columns = ((part.keys, part.sizes, part.members, part.amounts) for part in parts)
        keys, sizes, members, amounts = map(np.hstack, zip(*columns, strict=True))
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

    @lazy
    def owners(self) -> Ints:
        """The set of each member."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def fitting(self, classes: int, amounts: Floats) -> Floats:
        """For each class, the sum over the sets that it fits best."""
        best = amounts[self.owners] * (self.members & 1)
        return np.bincount(self.members >> 1, best, classes) * 1.0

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
    needed: Floats, least: float, starts: Ints, labels: Ints, hits: Ints, covered: Ints, keys: Ints,
    sizes: Ints, members: Ints, best: Ints,
) -> int:  # fmt: skip
    count = 0
    for row in range(len(needed)):
        most, first, key = 0, count, unsigned(0)
        for entry in range(starts[row], starts[row + 1]):
            if hits[entry] > most and covered[entry] >= needed[row]:
                most, best[1, row] = hits[entry], labels[entry]
        for entry in range(starts[row], starts[row + 1]):
            if covered[entry] >= needed[row] and hits[entry] >= least * most:
                members[count] = 2 * labels[entry] + (hits[entry] == most)
                mixed = unsigned(members[count] + 1) * unsigned(0x9E3779B97F4A7C15)
                key += (mixed ^ mixed >> unsigned(29)) * unsigned(0xBF58476D1CE4E5B9) >> unsigned(1)
                count, best[2, row] = count + 1, best[2, row] + (hits[entry] == most)
        keys[row], sizes[row], best[0, row] = np.int64(key >> unsigned(1)), count - first, most
    return count


class Sample(Pool[Abundances]):
    def __init__(self, index: MatchIndex, scoring: MatchScoring, genomes: Genomes | None) -> None:
        """An index from before there were markers has no `genomes`."""
        self._index, self._scoring, self._genomes = index, scoring, genomes
        nothing = np.empty(0, np.int64)
        self._sets = [MatchSets(nothing, nothing, nothing, np.empty((2, 0)))]
        self._tally, self._needed = Tally(genomes.slots if genomes else 0), 0.0

    def measure(self, mates: Sequence[Records], copies: Ints) -> Any:
        found, span = self._index.hits(mates_letters(mates), self._tally.slots), self._index.span
        amounts = np.array([copies, copies * total_lengths(mates)], np.float64)
        needed = self._scoring.least_covered(found.informative, span)
        sets, best = MatchSets.of(found, needed, SPECIES_IDENTITY**span, amounts)
        places = found.informative - len(mates) * (span - 2 * EDGE - BASES_PER_SEED)
        total = needed @ (copies * (found.informative > 0))
        return sets, total, found.markers, Tally.described(places, *best)

    def add(self, measured: Any) -> None:
        sets, needed, markers, records = measured
        self._sets.append(sets)
        self._needed += needed
        self._tally.add(markers, records)
        # Merging only when they have doubled keeps the work linear.
        if sum(len(part.keys) for part in self._sets) > 2 * len(self._sets[0].keys):
            self._sets = [MatchSets.merged(self._sets)]

    def result(self) -> Abundances:
        sets, classes = MatchSets.merged(self._sets), self._index.classes
        twins = sets.twins(classes)
        if self._genomes:
            return self._by_coverage(sets, twins, self._genomes)
        records, bases = sets.shared_out(1.0 * (twins == np.arange(classes)))
        unknown = np.full((3, classes), np.nan)
        return Abundances(
            np.array([records, bases, records]), twins, bases > self._needed, unknown, []
        )

    def _by_coverage(self, sets: MatchSets, twins: Ints, genomes: Genomes) -> Abundances:
        classes, labels = len(twins), genomes.labels
        best, best_bases = (sets.fitting(classes, each) for each in sets.amounts)
        census = Census(genomes, self._tally.rows, self._index.span, best_bases / best.clip(1))
        tried, sizes = np.flatnonzero(best[labels] > 0), np.zeros(classes)
        np.maximum.at(sizes, labels, genomes.lengths)
        seen, is_one_of_several = np.zeros(len(labels)), np.bincount(labels)[labels[tried]] > 1
        for genome in tried[is_one_of_several].tolist():
            seen[genome] = (census.counts_of(genome) > 0).mean()
        census.take(tried[np.lexsort([-seen[tried], -best[labels[tried]] / sizes[labels[tried]]])])

        # A second genome of a class is another strain, or else adds to its length.
        lengths, due, nearest = np.zeros(classes), np.zeros(classes), dict[int, Coverage]()
        for found in census.present:
            label, length = labels[found.genome], genomes.lengths[found.genome]
            lengths[label] += length * (1 - found.shared * (label in nearest))
            due[label] += found.depth * found.aligned * length
            nearest.setdefault(label, found)
        matched = sets.shared_out(lengths)
        # The tally lacks the ends of the records, and their duplicates.
        tallied = self._tally.bases * self._index.buckets.array.size / genomes.slots
        due *= sets.amounts[1] @ (sets.sizes > 0) / max(tallied, 1)
        ratio = matched[1] / np.maximum(due, 1)
        is_piled = ratio > _UNEVEN * (1 + 2 * np.sqrt(ratio / np.maximum(matched[0], 1)))
        records, bases = matched / np.where(is_piled, ratio, 1)

        # The organism has genes of its own in place of those that it lacks, and they match nothing.
        # A contig that it lacks altogether, a plasmid or a contaminant, leaves no such place.
        total, unseen, coverage = sets.amounts[0].sum(), 0 * records, np.full((3, classes), np.nan)
        for label, found in nearest.items():
            matchable = census.matchable(found)
            unseen[label] = records[label] * max(0, (1 - found.unplaced) / matchable - 1)
            depth = bases[label] / matchable / lengths[label]
            coverage[:, label] = depth, found.breadth, found.containment ** (1 / self._index.span)
        unseen = np.floor(unseen * min(1, (total - records.sum()) / max(unseen.sum(), 1e-9))).clip(
            0
        )

        is_lost = np.bincount(sets.owners, lengths[sets.members >> 1], len(sets.sizes)) == 0
        left = sets.fitting(classes, sets.amounts[0] * is_lost) + matched[0] - records
        left *= (left >= _WORTH_A_REMARK * total * bool(nearest)) / max(total, 1)
        remarks = self._remarks(census, left, nearest)
        return Abundances(
            np.array([records, bases, records + unseen]), twins, lengths > 0, coverage, remarks
        )

    def _remarks(
        self, census: Census, left: Floats, present: dict[int, Coverage]
    ) -> list[tuple[int, str]]:
        """Why these shares of the records, which match a class, are unclassified."""
        assert self._genomes
        absent = {self._genomes.labels[each.genome]: each for each in reversed(census.absent)}
        remarks = []
        for label in np.argsort(-left, kind="stable")[: min(_MOST_REMARKS, np.count_nonzero(left))]:
            if label in present:
                why = "pile up on parts of it, as those of a relative or a shared element do"
            elif (found := absent.get(label)) and census.is_relative(found):
                identity = found.containment ** (1 / self._index.span)
                why = f"are of something about {identity:.1%} identical, which is another species"
            else:
                why = (
                    "lie on too little of its genome: they are too few, of a shared gene, or "
                    "amplified. `classify --summary` counts each record's call"
                )
            remarks.append((int(label), f"{left[label]:.1%} of the records, but they {why}"))
        return remarks
