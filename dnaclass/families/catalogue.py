"""The references as training lays them out, and the test of whether they are one marker."""

from dataclasses import dataclass

import numpy as np

from dnaclass.families.interface import TrainingSet
from dnaclass.families.neighbours import Neighbours
from dnaclass.families.standing import CLASS_PRIOR
from dnaclass.features.kinship import kinship
from dnaclass.features.library import Library, Queries
from dnaclass.features.shortlist import NOBODY, PLACES, Shortlist
from dnaclass.formats.bases import fingerprints
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.progress import progress

_PAIRS = 300
_LEAST_EVIDENCE, _LEAST_EVIDENT_SHARE = 30, 0.1
_DISAGREEING, _AGREEING = 0.5, 50  # twins that are imagined, so that a few real ones decide little


@dataclass
class Catalogue:
    """The distinct references in the order of their lineages, so that each taxon is one range."""

    labels: Ints
    copies: Ints
    prints: Ints
    keys: Ints
    folds: Ints

    def pair_numbers(self, own: Ints, labels: Ints, values: Ints) -> list[Ints]:
        """Number the pairs of a class and a value: the references', and then the given ones."""
        codes = _numbered(np.r_[own, values])
        return np.split(_numbered(np.r_[self.labels, labels] * len(codes) + codes), [len(own)])

    def agreement(self, ancestors: Ints) -> Floats:
        """At each rank, how often a record's taxon is among those of the others identical to it."""
        shares = []
        for taxa in ancestors[self.labels].T:
            by_print, copies = _numbered(self.prints[taxa >= 0]), self.copies[taxa >= 0]
            by_both = _numbered(by_print * (taxa.max() + 1) + taxa[taxa >= 0])
            has_twin = np.bincount(by_print, copies)[by_print] > 1
            is_alone = has_twin & (np.bincount(by_both, copies)[by_both] == 1)
            shares.append((is_alone.sum() + _DISAGREEING) / (copies[has_twin].sum() + _AGREEING))
        return np.asarray(1 - np.array(shares))


def _numbered(values: Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _lineage_order(data: TrainingSet) -> Ints:
    """Each class's place."""
    return np.argsort(np.lexsort(data.taxonomy.ancestors.T[::-1]))


def catalogued(data: TrainingSet) -> tuple[Catalogue, Neighbours]:
    """Two passes, so that only the packed references are ever held."""
    parts, ids = [], []
    for batch in data:
        prints = fingerprints(batch.records.letters)
        parts.append([batch.labels, prints, batch.keys, batch.folds, batch.records.lengths])
        ids.append(Texts.concatenate([batch.records.ids]))
    labels, prints, keys, folds, lengths = np.hstack(parts)
    order = np.lexsort([prints, _lineage_order(data)[labels]])
    is_new = (np.diff(labels[order]) != 0) | (np.diff(prints[order]) != 0)
    firsts = np.flatnonzero(np.r_[True, is_new])
    kept, copies = order[firsts], np.diff(firsts, append=len(order))
    library, names = _library_of(data, kept, lengths), Texts.concatenate(ids)[kept]
    catalogue = Catalogue(labels[kept], copies, prints[kept], keys[kept], folds[kept])
    wide = labels[kept], copies, names.sizes, data.taxonomy.ancestors
    labels, copies, sizes, ancestors = (each.astype(np.int32) for each in wide)
    scorer = Neighbours(library, labels, copies, names.joined(), sizes, ancestors, CLASS_PRIOR)
    return catalogue, scorer


def _library_of(data: TrainingSet, kept: Ints, lengths: Ints) -> Library:
    library, numbers = Library.with_room_for(lengths[kept]), np.full(len(lengths), -1)
    numbers[kept] = np.arange(len(kept))
    progress.begin("Packing the references", len(numbers))
    for batch in data:
        own, numbers = np.split(numbers, [len(batch)])
        library.put(own[own >= 0], batch.records.letters[own >= 0])
        progress.done += len(batch)
    library.index()
    return library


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
