"""Whether the training records are genomes, and whether each class's genomes match one another."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dnaclass.families.interface import TrainingSet
from dnaclass.features.seeds import BASES_PER_SEED, SPANS, in_parts, joined_letters, seeds_in
from dnaclass.features.words import count_words, reverse_complements
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints, groups_of, scrambled
from dnaclass.runtime.progress import progress
from dnaclass.runtime.threads import ordered_map

_LEAST_MEAN_LENGTH = 500
_SMALLEST_GENOME = 4_000  # longer than marker genes, and shorter than most viruses
_LARGEST_SEGMENTED_VIRUS = 32_000
_SMALLEST_CELL = 1_000_000
_LARGEST_PROKARYOTE = 15_000_000
_LARGEST_PLASMID = 500_000
_LEAST_N50 = 10_000  # of a draft whose contigs have no telling names
_MOST_IN_ONE = 0.7  # a chromosome beside its plasmids
_NAMES_READ = 20
# As assemblers and GenBank's shotgun division name contigs, and as chromosomes are named.
_PART = re.compile(
    r"contig|scaf|node_|(?<![a-z])(ctg|scf|u?tig|utg|ptg|edge|chr|seg)|^k\d+_\d|^\d{1,3}$"
    r"|(?<![a-z])[a-z]{4,6}\d{8}",
    re.IGNORECASE,
)
_FINISHED = re.compile(r"(?<![A-Z])(NC_|CP|AP)\d{6}")  # accessions of complete molecules
_COMPARED_RECORDS, _COMPARED_BASES = 100, 500_000
# Drafts reach a ratio of 2.5, and one genome's chromosomes a divergence of 0.002. Two genera in one
# family have 80 and 0.02.
_MIXED_RATIO, _MIXED_DIVERGENCE = 5, 0.01
_SKETCHED_SEEDS = 4_000_000


@dataclass
class Holding:
    """The records of one class in one input."""

    label: int
    parts: list[Ints] = field(default_factory=list)  # their lengths, batch by batch
    names: list[Texts] = field(default_factory=list)  # of the first few
    is_one_genome: bool | None = None

    @property
    def lengths(self) -> Ints:
        return np.concatenate(self.parts)

    @property
    def genome_sizes(self) -> Ints:
        return self.lengths.sum(keepdims=True) if self.is_one_genome else self.lengths

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        names = [name for texts in self.names for name in texts.strings()]
        return 2 * sum(bool(pattern.search(name)) for name in names) > len(names)

    def looks_like_one_genome(self) -> bool | None:
        """From lengths and names; None if only composition can tell."""
        lengths = self.lengths
        total, usual = lengths.sum(), n50(lengths)
        if lengths.max() >= min(_MOST_IN_ONE * total, _LARGEST_PROKARYOTE) or self.is_named(_PART):
            return True
        if total <= _LARGEST_SEGMENTED_VIRUS and usual < total / 3:
            return True
        are_alike = len(lengths) > 2 and np.mean(np.abs(lengths / usual - 1) < 0.15) > 0.8
        are_plasmids = usual < _LARGEST_PLASMID and self.is_named(_FINISHED)
        if total < _SMALLEST_CELL or usual < _LEAST_N50 or are_alike or are_plasmids:
            return False
        return None


def n50(lengths: Ints) -> int:
    """Half of the bases are in records at least this long."""
    falling = np.sort(lengths)[::-1]
    return int(falling[np.searchsorted(np.cumsum(falling), falling.sum() / 2)])


class Survey:
    """A genome is an input's records of one class, unless they look like separate molecules."""

    def __init__(self, data: TrainingSet) -> None:
        self._data = data
        self._holdings: dict[tuple[int, int], Holding] = {}
        for source, whole in data.wholes():
            for label, rows in groups_of(whole.labels):
                holding = self._holdings.setdefault((source, label), Holding(label))
                holding.parts.append(whole.records.lengths[rows])
                if len(holding.names) < _NAMES_READ:
                    holding.names.append(Texts.concatenate([whole.records.ids[rows[:_NAMES_READ]]]))
        for holding in self._holdings.values():
            holding.is_one_genome = holding.looks_like_one_genome()
        if any(holding.is_one_genome is None for holding in self._holdings.values()):
            self._compare_compositions()
        # For each class: its bases, and those of its largest genome.
        self.bases, self.largest = np.zeros((2, len(data.classes)), np.int64)
        for holding in self._holdings.values():
            sizes, label = holding.genome_sizes, holding.label
            self.bases[label] += sizes.sum()
            self.largest[label] = max(self.largest[label], sizes.max())

    @staticmethod
    def is_worthwhile(data: TrainingSet) -> bool:
        """Spares tables and short examples the passes over the input."""
        is_long = data.piece_length or data.bases >= _LEAST_MEAN_LENGTH * data.count
        return data.has_sequences and bool(is_long)

    @property
    def finds_genomes(self) -> bool:
        """Long records, or short ones that are named as the contigs or segments of a genome."""
        return n50(
            np.concatenate([
                each.genome_sizes if each.is_named(_PART) and not _are_equal(each.lengths)
                else each.lengths
                for each in self._holdings.values()
            ])
        ) >= _SMALLEST_GENOME  # fmt: skip

    def _compare_compositions(self) -> None:
        halves: dict[tuple[int, int], list[Floats]] = defaultdict(list)
        for source, whole in self._data.wholes():
            for row in np.flatnonzero(whole.records.lengths >= _LEAST_N50).tolist():
                key = source, int(whole.labels[row])
                if (
                    self._holdings[key].is_one_genome is None
                    and len(halves[key]) < _COMPARED_RECORDS
                ):
                    halves[key].append(_ends_composition(whole.records.letters[row : row + 1]))
        for key, counts in halves.items():
            self._holdings[key].is_one_genome = not _are_mixed(np.array(counts))

    def held_out_shares(self) -> Floats:
        """For each class, the share of a genome's seeds that its other genomes hold too.

        NaN for a class of one genome. That may lie in several files, if one is most of it or huge.
        """
        shares = np.full(len(self.bases), np.nan)
        has_several = self.largest < np.minimum(_MOST_IN_ONE * self.bases, _LARGEST_PROKARYOTE)
        if has_several.any():
            budget = _SKETCHED_SEEDS / has_several.sum() * BASES_PER_SEED
            labels, hashes = self._sketch(has_several * np.minimum(1, budget / self.bases))
            for label, rows in groups_of(labels):
                _, holders = np.unique(hashes[rows], return_counts=True)
                shares[label] = holders[holders > 1].sum() / len(rows)
        return shares

    def _sketch(self, rates: Floats) -> tuple[Ints, Array]:
        """The class and hash of a share of each genome's distinct seeds."""
        limits = (rates * 2.0**63).astype(np.uint64) << np.uint64(1)
        limits[rates >= 1] = np.iinfo(np.uint64).max

        def sketched(job: tuple[Texts, Ints, Ints]) -> Array:
            letters, labels, genomes = job
            found = [np.empty((3, 0), np.int64)]
            for seeds in seeds_in(letters.data, SPANS[0], drops_simple=True):
                rows = np.repeat(np.arange(len(letters)), seeds.counts_in(letters))
                rows = rows[kept := seeds.hashes < limits[labels][rows]]
                found.append(np.array([labels[rows], genomes[rows], seeds.hashes[kept].view("i8")]))
            progress.done += len(letters.data)
            return np.hstack(found)

        progress.begin("Comparing the genomes", float(self.bases[rates > 0].sum()))
        jobs = self._parts_with_genomes(rates > 0)
        table = np.hstack(list(ordered_map(sketched, jobs, self._data.options.threads)))
        _, firsts = np.unique(table[2] ^ scrambled(table[1]), return_index=True)
        return table[0, firsts], table[2, firsts]

    def _parts_with_genomes(self, wanted: Flags) -> Iterator[tuple[Texts, Ints, Ints]]:
        """Joined letters of the wanted classes, with each record's class and genome."""
        numbers, before = {key: -1 - number for number, key in enumerate(self._holdings)}, 0
        for source, whole in self._data.wholes():
            whole = whole[wanted[whole.labels]]
            genomes = before + np.arange(len(whole))
            before += len(whole)
            for label, rows in groups_of(whole.labels):
                if self._holdings[source, label].is_one_genome:
                    genomes[rows] = numbers[source, label]
            for part, letters in in_parts(joined_letters(whole.records), SPANS[0]):
                yield letters, whole.labels[part], genomes[part]


def _are_equal(lengths: Ints) -> bool:
    """As windows are, which are often named after their chromosome."""
    return bool(np.mean(lengths == n50(lengths)) > 0.8)


def _ends_composition(record: Texts) -> Floats:
    """Shape (2, 256): the 4-mers on both strands of its first and its last stretch."""
    size = min(record.sizes[0] // 2, _COMPARED_BASES)
    starts = np.array([record.starts[0], record.ends[0] - size])
    counts = np.zeros((2, 4**4 + 1))
    count_words(Texts(record.data, starts, starts + size), 4, counts, 0)
    return counts[:, :-1] + counts[:, reverse_complements(np.arange(4**4), 4)] + 0.01


def _are_mixed(halves: Floats) -> bool:
    """Whether records differ much more than the halves of one do: an analysis of variance."""
    overall = halves.sum(axis=(0, 1)) / halves.sum()

    def chi_square(counts: Floats) -> float:
        expected = counts.sum(axis=-1, keepdims=True) * overall
        return float(((counts - expected) ** 2 / expected).sum())

    between, count = chi_square(halves.sum(axis=1)), len(halves)
    within = chi_square(halves) - between
    is_beyond_chance = between * count > _MIXED_RATIO * within * (count - 1)
    return is_beyond_chance and between > _MIXED_DIVERGENCE * halves.sum()
