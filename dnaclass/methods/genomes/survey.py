"""Whether the classes are genomes, by their sequences alone.

A class is one genome, or genomes that match each other, or diverse: its next member would match
nothing that it has. Exact matches serve where most classes are not diverse.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dnaclass.errors import some
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import count_kmers, reverse_complements
from dnaclass.learning.dataset import TrainingSet
from dnaclass.methods.genomes.index import SPECIES_IDENTITY
from dnaclass.methods.genomes.syncmers import SIMPLE, SPANS, in_parts, joined_letters, seeds_in
from dnaclass.runtime.arrays import Flags, Floats, Ints, scrambled
from dnaclass.runtime.process import progress
from dnaclass.runtime.threads import ordered_map

_SMALLEST_GENOME = 1_500  # circoviruses have 1,700 bases
_LONGER_THAN_GENES = 4_000
_SMALLEST_CELL = 500_000  # Mycoplasma genitalium has 580 kb
_MOST_SEGMENTS = 12  # of a virus, as in the Reoviridae
_MOST_IN_ONE = 2 / 3  # a chromosome beside its plasmids
_WINDOW = 1_000
_COMPARED_RECORDS, _COMPARED_BASES, _LEAST_COMPARED = 100, 500_000, 10_000
# The ratio is about 2 among the contigs of a draft, and the divergence 0.002 between a genome's
# chromosomes. Plasmids of one host pass both limits, and two genera of one family have 80 and 0.02.
_MIXED_RATIO, _MIXED_DIVERGENCE = 3, 0.01
_SKETCHED_BASES = 20_000_000


def survey(data: TrainingSet) -> tuple[bool, str]:
    """The verdict, and its reason."""
    by_class: list[list[Ints]] = [[] for _ in data.classes]
    for (_, label), lengths in data.record_lengths.items():
        by_class[label].append(lengths)
    sizes = [np.concatenate(each) for each in by_class]
    is_one = np.array([_is_one_small_genome(each) for each in sizes])
    is_long = np.array([n50(each) >= _LONGER_THAN_GENES for each in sizes]) & ~is_one
    count = len(sizes)
    if 2 * (is_one | is_long).sum() <= count:
        return False, "since the classes are sets of short records"
    if 2 * is_one.sum() <= count:
        could_be_parts = [each.sum() >= _SMALLEST_CELL and not _are_equal(each) for each in sizes]
        is_one |= _are_of_one_composition(data, is_long & could_be_parts)
    if 2 * is_one.sum() > count:
        several = f"{is_one.sum()} of {count} classes are like one genome each"
        return True, f"since {several if count > 1 else 'the class is like one genome'}"
    matching = _members_match(data, np.array([each.sum() for each in sizes])) & is_long & ~is_one
    if 2 * (is_one | matching).sum() > count:
        return True, f"since held-out sequences match their class in {matching.sum()} of {count}"
    diverse = some(data.classes[label] for label in np.flatnonzero(~is_one & ~matching))
    return False, (
        f"since held-out sequences of {diverse} do not match their class (if they are parts of "
        "one genome, give --task genomes)"
    )


def n50(lengths: Ints) -> int:
    """Half of the bases are in records at least this long."""
    falling = np.sort(lengths)[::-1]
    return int(falling[np.searchsorted(np.cumsum(falling), falling.sum() / 2)])


def _are_equal(lengths: Ints) -> bool:
    """As windows are, and the genomes of one kind of organelle or virus."""
    return bool(np.mean(np.abs(lengths / n50(lengths) - 1) < 0.15) > 0.8)


def _is_one_small_genome(lengths: Ints) -> bool:
    """One sequence is most of the class, or its few sequences are like a virus's segments."""
    if lengths.max() >= max(_MOST_IN_ONE * lengths.sum(), _SMALLEST_GENOME):
        return True
    is_few = len(lengths) <= _MOST_SEGMENTS and lengths.sum() >= _LONGER_THAN_GENES
    return is_few and n50(lengths) < _LONGER_THAN_GENES and not _are_equal(lengths)


def _are_of_one_composition(data: TrainingSet, wanted: Flags) -> Flags:
    """As contigs and chromosomes are: records differ little more than the two ends of one do."""
    ends: dict[int, list[Floats]] = defaultdict(list)
    for _, whole in data.wholes() if wanted.any() else ():
        for row in np.flatnonzero(
            wanted[whole.labels] & (whole.records.lengths >= _LEAST_COMPARED)
        ):
            if len(own := ends[whole.labels[row]]) < _COMPARED_RECORDS:
                own.append(_ends_composition(whole.records.letters[row : row + 1]))
    return np.array(
        [len(ends[c]) > 1 and not _are_mixed(np.array(ends[c])) for c in range(len(wanted))]
    )


def _ends_composition(record: Texts) -> Floats:
    """Shape (2, 256): the 4-mers on both strands of its first and its last stretch."""
    size = min(record.sizes[0] // 2, _COMPARED_BASES)
    starts = np.array([record.starts[0], record.ends[0] - size])
    counts = np.zeros((2, 4**4 + 1))
    count_kmers(Texts(record.data, starts, starts + size), 4, counts, 0)
    return counts[:, :-1] + counts[:, reverse_complements(np.arange(4**4), 4)] + 0.01


def _are_mixed(halves: Floats) -> bool:
    """An analysis of variance."""
    overall = halves.sum(axis=(0, 1)) / halves.sum()

    def chi_square(counts: Floats) -> float:
        expected = counts.sum(axis=-1, keepdims=True) * overall
        return float(((counts - expected) ** 2 / expected).sum())

    between, count = chi_square(halves.sum(axis=1)), len(halves)
    within = chi_square(halves) - between
    is_beyond_chance = between * count > _MIXED_RATIO * within * (count - 1)
    return is_beyond_chance and between > _MIXED_DIVERGENCE * halves.sum()


def _members_match(data: TrainingSet, bases: Ints) -> Flags:
    """For each class: whether its records, each held out, match its other records.

    They do if they are as alike as the strains of a species. They do too if half of their windows
    share a seed with the class, and fewer with other classes: as in a genus, but not in organelles.
    """
    labels, records, windows, hashes = _sketch(data, min(1.0, _SKETCHED_BASES / bases.sum()))

    def holders(seeds: Ints, by: Ints) -> Ints:
        """For each seed, how many different values of `by` it has."""
        seeds = np.unique(seeds, return_inverse=True)[1]
        firsts = np.unique(seeds * (by.max(initial=0) + 1) + by, return_index=True)[1]
        return np.bincount(seeds[firsts])[seeds]

    def share_of_windows(is_shared: Flags) -> Floats:
        _, firsts, places = np.unique(windows, return_index=True, return_inverse=True)
        return mean(np.bincount(places, is_shared) > 0, labels[firsts])

    def mean(values: Flags, by: Ints) -> Floats:
        return np.bincount(by, values, len(bases)) / np.bincount(by, None, len(bases)).clip(1)  # type: ignore[no-any-return]

    in_class = holders(hashes ^ scrambled(labels), records) > 1
    in_others = holders(hashes, labels) > 1
    own, others = share_of_windows(in_class), share_of_windows(in_others)
    return (mean(in_class, labels) >= SPECIES_IDENTITY ** SPANS[0]) | (
        (own >= 0.5) & (others < 0.5)
    )


def _sketch(data: TrainingSet, rate: float) -> Ints:
    """The class, record, window and hash of a share of the seeds. Windows grow as that shrinks."""

    def sketched(job: tuple[Texts, Ints, int, int]) -> Ints:
        letters, labels, first, part = job
        found = [np.empty((4, 0), np.int64)]
        for seeds in seeds_in(letters.data, SPANS[0], marks_simple=True):
            rows = np.repeat(np.arange(len(letters)), seeds.counts_in(letters))
            rows = rows[kept := (seeds.hashes <= rate * 2.0**64) & (seeds.hashes & SIMPLE == 0)]
            windows = (part << 32) + seeds.places[kept] // int(_WINDOW / rate) + rows
            found.append(
                np.array([labels[rows], first + rows, windows, seeds.hashes[kept].view("i8")])
            )
        progress.done += len(letters.data)
        return np.hstack(found)

    def jobs() -> Iterator[tuple[Texts, Ints, int, int]]:
        first, parts = 0, itertools.count()
        for _, whole in data.wholes():
            letters = joined_letters(whole.records.letters, whole.records.lengths)
            for rows, part in in_parts(letters, SPANS[0]):
                yield part, whole.labels[rows], first + rows.start, next(parts)
            first += len(whole)

    progress.begin("Comparing the genomes", data.bases)
    return np.hstack(list(ordered_map(sketched, jobs(), data.options.threads)))
