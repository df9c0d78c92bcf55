"""Probes: pieces of the references, each classified with some of the references left out."""

from dataclasses import dataclass

import numpy as np

from dnaclass.families.catalogue import Catalogue
from dnaclass.families.interface import TrainingSet
from dnaclass.families.standing import Absent, Tree
from dnaclass.features.examples import Examples
from dnaclass.features.records import stretches
from dnaclass.features.shortlist import NOBODY, Bars
from dnaclass.formats.bases import fingerprints
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Flags, Floats, Ints

_MOST_PROBES, _MOST_BASES, _PROBES_PER_RECORD, _LEAST_PROBES = 40_000, 24_000_000, 10, 1_000
_WORTH_OF_A_RECORD = 3  # in independent probes
_SHORTEST = 50
_WHOLE = 0.25  # the share that is not cut
_SKEW = 0.8  # under 1, which leaves fewer of the shortest
# Whatever the references hold, samples have new taxa, and also the very strains that were kept.
_NEW, _PRESENT = 0.04, 0.04
_LEAST_NEW = 0.08  # with the classes of one record
_NEW_ABOVE = 0.25  # the share of new taxa whose parent is new too
_MOST_ERRORS = 0.01
_NO_SLOT = -2


@dataclass
class Probes:
    sequences: Texts
    bars: Bars
    absent: Absent
    is_present: Flags  # its own record was not left out
    weights: Floats

    @classmethod
    def of(cls, examples: Examples, bars: Bars, records: Ints) -> "Probes":
        absent, count = Absent(examples.labels, records), len(examples)
        return cls(examples.records.letters, bars, absent, np.zeros(count, bool), np.ones(count))


def left_out(examples: Examples, catalogue: Catalogue, by_folds: bool) -> Probes:
    """Each without its fold, or else without the records identical to it."""
    units, own = (catalogue.folds, examples.folds) if by_folds else (catalogue.keys, examples.keys)
    ours, theirs = catalogue.pair_numbers(units, examples.labels, own)
    records = np.bincount(ours, catalogue.copies, theirs.max(initial=0) + 1)[theirs]
    rules = np.column_stack([own, np.full((len(own), 3), NOBODY)])
    return Probes.of(examples, Bars(units, rules), records.astype(np.int64))


def _one_out(
    examples: Examples, present: slice, catalogue: Catalogue, tree: Tree, rng: np.random.Generator
) -> Probes:
    """Each without its own record, as a new one would meet the references.

    Where many classes were cut to one size, being a record short would give the true class away.
    So each of those lacks the reference in one slot, and its size stays as it is.
    """
    labels, prints = catalogue.labels, fingerprints(examples.records.letters)
    ours, theirs = catalogue.pair_numbers(catalogue.prints, examples.labels, prints)
    numbers = np.argsort(ours)[theirs]
    of_size = np.bincount(tree.sizes)
    is_cut = (tree.sizes > 1) & (of_size[tree.sizes] > 2 * of_size[tree.sizes - 1] + 1)
    _, firsts, distinct = np.unique(labels, return_index=True, return_counts=True)
    has_slots = (is_cut & (distinct > 1))[labels]
    slots = np.where(has_slots, np.arange(len(labels)) - firsts[labels], _NO_SLOT)
    own = slots[numbers]
    own[present] = (own[present] + 1) % distinct[examples.labels[present]]
    others = rng.choice(slots[has_slots], len(own)) if has_slots.any() else NOBODY
    stops = numbers + (catalogue.copies[numbers] == 1)
    rules = np.column_stack([np.where(has_slots[numbers], own, others), numbers, stops, numbers])
    return Probes.of(examples, Bars(slots, rules), 1 - is_cut[examples.labels])


def probes_of(data: TrainingSet, catalogue: Catalogue, tree: Tree) -> Probes:
    """Pieces of every length. Most lack only their own record, some their taxon, some nothing."""
    rng, sample = np.random.default_rng(abs(data.options.seed)), data.sample
    count = min(_MOST_PROBES, max(_LEAST_PROBES, _PROBES_PER_RECORD * len(sample)))
    count = min(count, int(_MOST_BASES / sample.records.lengths.mean()) + 1)
    is_named = ~tree.is_inner[sample.labels]
    made_new = max(_NEW, _LEAST_NEW - np.mean(tree.sizes[sample.labels] == 1))
    new, kept = (int(share * is_named.mean() * count) for share in (made_new, _PRESENT))
    present = slice(new, new + kept)
    # It is rare classes that turn out to be new, and that no held-out record can speak for.
    by_class = is_named / np.bincount(sample.labels)[sample.labels]
    rows = np.resize(rng.permutation(len(sample)), count)
    rows[: new + kept] = rng.choice(len(sample), new + kept, p=by_class / by_class.sum())
    if data.options.groups or data.piece_length:
        probes = left_out(sample[rows], catalogue, by_folds=True)
        probes.bars.rules[present] = NOBODY
    else:
        probes = _one_out(sample[rows], present, catalogue, tree, rng)
        probes.bars.rules[present, 1:] = NOBODY
    probes.absent.records[present], probes.is_present[present] = 0, True
    probes.sequences = Texts.concatenate([_pieces(probes.sequences, rng)])
    probes.weights *= min(1, _WORTH_OF_A_RECORD * len(catalogue.labels) / count)
    _bar_taxa(probes, new, catalogue, tree.ancestors, rng)
    _add_errors(probes.sequences[present], rng)
    return probes


def _pieces(sequences: Texts, rng: np.random.Generator) -> Texts:
    whole, chances = sequences.sizes, rng.random((2, len(sequences)))
    sizes = _SHORTEST * (whole / _SHORTEST) ** np.minimum(chances[0] / (1 - _WHOLE), 1) ** _SKEW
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
        probes.bars.rules[rows, 1:3] = np.column_stack([edges[after - 1], edges[after]])
        probes.absent.records[rows] = before[edges[after]] - before[edges[after - 1]]


def _add_errors(sequences: Texts, rng: np.random.Generator) -> None:
    counts = rng.binomial(sequences.sizes, rng.uniform(0, _MOST_ERRORS, len(sequences)))
    places = rng.integers(sequences.starts.repeat(counts), sequences.ends.repeat(counts))
    sequences.data[places] = rng.choice(list(b"ACGT"), len(places))
