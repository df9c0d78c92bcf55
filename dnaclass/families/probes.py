"""The references as training lays them out, and the pieces of them that it classifies."""

from dataclasses import dataclass

import numpy as np

from dnaclass.families.interface import TrainingSet
from dnaclass.families.neighbours import Neighbours
from dnaclass.families.standing import CLASS_PRIOR, Absent, Tree
from dnaclass.features.examples import Examples
from dnaclass.features.kinship import kinship
from dnaclass.features.library import Library, Queries
from dnaclass.features.records import stretches
from dnaclass.features.shortlist import NOBODY, PLACES, Shortlist
from dnaclass.formats.bases import fingerprints
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.progress import progress

_MOST_PROBES, _MOST_BASES, _PROBES_PER_RECORD, _LEAST_PROBES = 40_000, 12_000_000, 10, 1_000
_WORTH_OF_A_RECORD = 3  # in independent probes
_SHORTEST = 50
_WHOLE = 0.25
# Whatever the references hold, samples have new taxa, and also the very strains that were kept.
_NEW, _PRESENT = 0.04, 0.04
_NEW_ABOVE = 0.25  # the share of new taxa whose parent is new too
_MOST_ERRORS = 0.01
_PAIRS = 300
_LEAST_EVIDENCE, _LEAST_EVIDENT_SHARE = 30, 0.1


@dataclass
class Probes:
    sequences: Texts
    rules: Ints  # as in `Bars`
    absent: Absent
    is_present: Flags  # nothing was left out
    weights: Floats

    @classmethod
    def of(cls, examples: Examples, rules: Ints, records: Ints) -> "Probes":
        absent, count = Absent(examples.labels, records), len(examples)
        return cls(examples.records.letters, rules, absent, np.zeros(count, bool), np.ones(count))


@dataclass
class Catalogue:
    """The distinct references in the order of their lineages, so that each taxon is one range."""

    labels: Ints
    copies: Ints
    prints: Ints
    units: Ints  # references that are left out together
    by_folds: bool

    def held_out(self, examples: Examples) -> Probes:
        """Each without its unit."""
        units = examples.folds if self.by_folds else examples.keys
        ours, theirs = self._groups(self.units, examples.labels, units)
        records = np.bincount(ours, self.copies, theirs.max(initial=0) + 1)[theirs]
        rules = np.column_stack([units, np.full((len(units), 3), NOBODY)])
        return Probes.of(examples, rules, records.astype(np.int64))

    def one_out(self, examples: Examples) -> Probes:
        """Each without its own record alone, as a new one would meet the references."""
        ours, theirs = self._groups(
            self.prints, examples.labels, fingerprints(examples.records.letters)
        )
        numbers = np.argsort(ours)[theirs]
        stops = numbers + (self.copies[numbers] == 1)
        rules = np.column_stack([np.full(len(numbers), NOBODY), numbers, stops, numbers])
        return Probes.of(examples, rules, np.ones_like(numbers))

    def _groups(self, own: Ints, labels: Ints, values: Ints) -> list[Ints]:
        """Number the pairs of a class and a value: the references', and then the given ones."""
        distinct, codes = np.unique(np.r_[own, values], return_inverse=True)
        pairs = np.r_[self.labels, labels] * len(distinct) + codes
        return np.split(np.unique(pairs, return_inverse=True)[1], [len(own)])

    def agreement(self, ancestors: Ints) -> Floats:
        """At each rank, how often a record's taxon is among those of the others identical to it."""
        shares = []
        for taxa in ancestors[self.labels].T:
            prints, copies = self.prints[taxa >= 0], self.copies[taxa >= 0]
            by_print = np.unique(prints, return_inverse=True)[1]
            by_both = np.unique(by_print * (taxa.max() + 1) + taxa[taxa >= 0], return_inverse=True)[
                1
            ]
            has_twin = np.bincount(by_print, copies)[by_print] > 1
            is_alone = has_twin & (np.bincount(by_both, copies)[by_both] == 1)
            shares.append(1 - (is_alone.sum() + 0.5) / (copies[has_twin].sum() + 50))
        return np.array(shares)


def _lineage_order(data: TrainingSet) -> Ints:
    """Each class's place."""
    return np.argsort(np.lexsort(data.taxonomy.ancestors.T[::-1]))


def catalogued(data: TrainingSet) -> tuple[Catalogue, Neighbours]:
    """Two passes, so that only the packed references are ever held."""
    parts, ids = [], []
    for batch in data:
        parts.append(
            [
                batch.labels,
                fingerprints(batch.records.letters),
                batch.keys,
                batch.folds,
                batch.records.lengths,
            ]
        )
        ids.append(Texts.concatenate([batch.records.ids]))
    labels, prints, keys, folds, lengths = np.hstack(parts)
    order = np.lexsort([prints, _lineage_order(data)[labels]])
    firsts = np.flatnonzero(
        np.r_[True, (np.diff(labels[order]) != 0) | (np.diff(prints[order]) != 0)]
    )
    kept, copies = order[firsts], np.diff(firsts, append=len(order))
    library, numbers = Library.with_room_for(lengths[kept]), np.full(len(order), -1)
    numbers[kept] = np.arange(len(kept))
    progress.begin("Packing the references", len(numbers))
    for batch in data:
        own, numbers = np.split(numbers, [len(batch)])
        library.put(own[own >= 0], batch.records.letters[own >= 0])
        progress.done += len(batch)
    library.index()
    options, names = data.options, Texts.concatenate(ids)[kept]
    by_folds = bool(
        options.groups or options.holdout or data.piece_length
    ) or options.folds not in (None, "loo")
    catalogue = Catalogue(
        labels[kept], copies, prints[kept], (folds if by_folds else keys)[kept], by_folds
    )
    small = (
        each.astype(np.int32)
        for each in (labels[kept], copies, names.sizes, data.taxonomy.ancestors)
    )
    labels, copies, sizes, ancestors = small
    return catalogue, Neighbours(
        library, labels, copies, names.joined(), sizes, ancestors, CLASS_PRIOR
    )


def probes_of(data: TrainingSet, catalogue: Catalogue, tree: Tree) -> Probes:
    """Pieces of every length. Most lack only their own record, some their taxon, some nothing."""
    rng, sample = np.random.default_rng(abs(data.options.seed)), data.sample
    count = min(_MOST_PROBES, max(_LEAST_PROBES, _PROBES_PER_RECORD * len(sample)))
    count = min(count, int(2 * _MOST_BASES / sample.records.lengths.mean()) + 1)
    is_named = ~tree.is_inner[sample.labels]
    new, present = (int(share * is_named.mean() * count) for share in (_NEW, _PRESENT))
    # It is rare classes that turn out to be new, and that no held-out record can speak for.
    by_class = is_named / np.bincount(sample.labels)[sample.labels]
    rows = np.resize(rng.permutation(len(sample)), count)
    rows[: new + present] = rng.choice(len(sample), new + present, p=by_class / by_class.sum())
    are_related = data.options.groups or data.piece_length
    probes = (catalogue.held_out if are_related else catalogue.one_out)(sample[rows])
    probes.sequences = Texts.concatenate([_pieces(probes.sequences, rng)])
    probes.weights *= min(1, _WORTH_OF_A_RECORD * len(catalogue.labels) / count)
    _bar_taxa(probes, new, catalogue, tree.ancestors, rng)
    kept = slice(new, new + present)
    probes.rules[kept], probes.absent.records[kept], probes.is_present[kept] = NOBODY, 0, True
    _add_errors(probes.sequences[kept], rng)
    return probes


def _pieces(sequences: Texts, rng: np.random.Generator) -> Texts:
    whole, chances = sequences.sizes, rng.random((2, len(sequences)))
    sizes = _SHORTEST * (whole / _SHORTEST) ** np.minimum(chances[0] / (1 - _WHOLE), 1) ** 0.8
    sizes = np.minimum(sizes.round().astype(np.int64), whole)
    starts = (chances[1] * (whole - sizes + 1)).astype(np.int64)
    return stretches(sequences, np.arange(len(whole)), starts, starts + sizes)


def _bar_taxa(
    probes: Probes, count: int, catalogue: Catalogue, ancestors: Ints, rng: np.random.Generator
) -> None:
    """The first `count` probes lose their class, or a taxon above it."""
    labels, lineages = probes.absent.labels[:count], ancestors[catalogue.labels]
    ranks = np.maximum(ancestors.shape[1] - rng.geometric(1 - _NEW_ABOVE, count), 0)
    before = np.r_[0, np.cumsum(catalogue.copies)]
    member = np.zeros(len(ancestors), np.int64)
    member[catalogue.labels] = np.arange(len(lineages))
    for rank in np.unique(ranks).tolist():
        is_first = (lineages[1:, : rank + 1] != lineages[:-1, : rank + 1]).any(axis=1)
        edges, rows = np.flatnonzero(np.r_[True, is_first, True]), np.flatnonzero(ranks == rank)
        after = np.searchsorted(edges, member[labels[rows]], "right")
        probes.rules[rows, 1], probes.rules[rows, 2] = edges[after - 1], edges[after]
        probes.absent.records[rows] = before[edges[after]] - before[edges[after - 1]]


def _add_errors(sequences: Texts, rng: np.random.Generator) -> None:
    counts = rng.binomial(sequences.sizes, rng.uniform(0, _MOST_ERRORS, len(sequences)))
    places = rng.integers(sequences.starts.repeat(counts), sequences.ends.repeat(counts))
    sequences.data[places] = rng.choice(list(b"ACGT"), len(places))


def homologous_share(data: TrainingSet) -> float:
    """How often a record aligns with another, taken at random from its class or the next one.

    Markers nearly always do. Pieces of a genome seldom do, however often they overlap some other.
    """
    rng, sample = np.random.default_rng(0), data.sample
    order = np.lexsort([rng.random(len(sample)), _lineage_order(data)[sample.labels]])
    places = rng.permutation(len(order) - 1)[:_PAIRS]
    ours, theirs = (sample.records.letters[order[places + step]] for step in (0, 1))
    library, numbers = Library.with_room_for(theirs.sizes), np.arange(len(places))
    library.put(numbers, theirs)
    entries = np.full((len(places), PLACES), NOBODY)
    entries[:, :2] = 2 * numbers[:, None] + [0, 1]
    ones = np.ones_like(entries)
    kin = kinship(library, numbers, Queries.of(ours), Shortlist(entries, ones, ones))
    least = np.maximum(_LEAST_EVIDENCE, _LEAST_EVIDENT_SHARE * np.minimum(ours.sizes, theirs.sizes))
    return float(np.mean(kin.evidence >= least))
