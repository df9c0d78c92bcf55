"""The references as training lays them out, and the test of whether they are one marker.

Training keeps the references, and classifies pieces of them to learn what nearness is worth.
"""

from dataclasses import dataclass
from typing import cast

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.bases import fingerprints
from dnaclass.io.records import stretches
from dnaclass.io.texts import Texts
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples
from dnaclass.learning.held_out import Fit, HeldOut, held_examples, views_of
from dnaclass.methods.amplicons.alignment import Kinship, kinship
from dnaclass.methods.amplicons.predictor import Neighbours
from dnaclass.methods.amplicons.ranks import (
    CLASS_PRIOR,
    Absent,
    Assurance,
    Standing,
    Tree,
    class_terms,
    fit_rank,
    is_related,
    ranked,
)
from dnaclass.methods.amplicons.reference import Library, Queries
from dnaclass.methods.amplicons.search import NOBODY, PLACES, Bars, Shortlist
from dnaclass.runtime.arrays import Flags, Floats, Ints, places_within
from dnaclass.runtime.process import progress, require_memory
from dnaclass.runtime.threads import ordered_map
from dnaclass.stats.logistic import fit_choice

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
    # A shortlist has no room for more copies of one sequence, and each would slow every search.
    by_print = np.argsort(prints[kept], kind="stable")
    turns = places_within(np.unique(prints[kept], return_counts=True)[1])
    library.index(turns[np.argsort(by_print)] < PLACES)
    catalogue = Catalogue(labels[kept], copies, prints[kept], keys[kept], folds[kept])
    wide = labels[kept], copies, names.sizes, data.taxonomy.ancestors
    labels, copies, sizes, ancestors = (each.astype(np.int32) for each in wide)
    scorer = Neighbours(
        library,
        labels,
        copies,
        names.joined(),
        sizes,
        ancestors,
        CLASS_PRIOR,
        cast(Assurance, None),
    )
    return catalogue, scorer


def _library_of(data: TrainingSet, kept: Ints, lengths: Ints) -> Library:
    library, numbers = Library.with_room_for(lengths[kept]), np.full(len(lengths), -1)
    numbers[kept] = np.arange(len(kept))
    progress.begin("Packing the references", len(numbers))
    for batch in data:
        own, numbers = np.split(numbers, [len(batch)])
        library.put(own[own >= 0], batch.records.letters[own >= 0])
        progress.done += len(batch)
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
    if data.options.groups or data.fragment_length:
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


_PULL = np.repeat([5.0, 20.0, 20.0], CLASS_PRIOR.shape[1])
_MOST_CHOICES = 20_000
_BASES_AT_ONCE = 500_000
_FARTHEST, _SLACK = 0.998, 0.03  # a quantile of the probes, and a share of the bases
_BYTES_PER_BASE, _BYTES_TO_LEARN = 1.3, 300 << 20
_LEAST_TRUST = 0.85  # so that by default a copy of one class's references always gets it


class ReferenceLearner:
    def __init__(self, data: TrainingSet) -> None:
        self._data, self.scheme = data, ""
        self._catalogue, self._scorer = catalogued(data)
        options = data.options
        asked = options.groups or options.holdout or options.folds not in (None, "loo")
        self._by_folds = bool(asked or data.fragment_length)
        if not self._by_folds:
            self.scheme = "leave-one-out (identical sequences together)"
        self._probes = probes_of(data, self._catalogue, self._scorer.tree)
        self._kin = self._kin_of(self._probes, "Classifying pieces of the references")
        self._scorer.weights = self._class_weights()

    def _kin_of(self, probes: Probes, task: str) -> Kinship:
        def of_rows(rows: slice) -> Kinship:
            return self._scorer.kin(probes.sequences[rows], None, probes.bars[rows])

        edges = np.flatnonzero(np.diff(np.cumsum(probes.sequences.sizes) // _BASES_AT_ONCE)) + 1
        progress.begin(task, len(edges) + 1)
        parts = []
        slices = map(slice, [0, *edges], [*edges, None])
        for part in ordered_map(of_rows, slices, self._data.options.threads):
            parts.append(part)
            progress.done += 1
        return Kinship.concatenate(parts)

    def _class_weights(self) -> Floats:
        kin, probes, tree = self._kin, self._probes, self._scorer.tree
        offered = (kin.labels >= 0) & ~tree.is_inner[kin.labels]
        chosen = offered & (kin.labels == probes.absent.labels[:, None])
        rows = np.flatnonzero(chosen.any(axis=1) & ~probes.is_present)[:_MOST_CHOICES]
        settings, terms = class_terms(kin, tree, probes.absent)
        products = np.einsum("sq,tqc->qcst", settings[:, rows], terms[:, rows], order="C")
        products = products.reshape(*offered[rows].shape, CLASS_PRIOR.size)
        cases = offered[rows], chosen[rows], probes.weights[rows]
        return fit_choice(products, *cases, CLASS_PRIOR.ravel(), _PULL).reshape(CLASS_PRIOR.shape)

    def _standing(self, kin: Kinship, probes: Probes) -> Standing:
        return ranked(kin, self._scorer.tree, self._scorer.weights, probes.absent)[0]

    def fit(self) -> Fit:
        self._scorer.calibration, held = self.calibration(), []
        for view in views_of(held_examples(self._data), self._data.options.seed):
            probes = left_out(view.examples, self._catalogue, self._by_folds)
            standing = self._standing(self._kin_of(probes, "Leaving each reference out"), probes)
            found = self._scorer.calibration.predictions(standing, view.examples.records.lengths)
            held.append(HeldOut.of(view, found, self._data.sample))
        by_length = [each.measure() for each in held]
        return Fit(self._scorer, held, found, self.scheme, min_confidence=0.8, by_length=by_length)

    def calibration(self) -> Assurance:
        """From the probes, since held-out examples show too few new taxa."""
        probes, ancestors = self._probes, self._scorer.ancestors
        standing, bases = self._standing(self._kin, probes), int(self._scorer.library.lengths.sum())
        is_fit = is_related(standing, probes.sequences.sizes, bases) & ~standing.is_copy

        def of_rank(rank: int) -> tuple[Floats, Floats]:
            called, true = ancestors[[standing.labels[:, 0], probes.absent.labels], rank]
            rows = is_fit & (called >= 0) & (true >= 0)
            progress.done += 1
            is_right = (called == true)[rows]
            return fit_rank(standing.measures[rows, rank], is_right, probes.weights[rows])

        progress.begin("Calibrating", ancestors.shape[1])
        ranks = ordered_map(of_rank, range(ancestors.shape[1]), self._data.options.threads)
        weights, bounds = zip(*ranks, strict=True)
        trust = np.maximum(self._catalogue.agreement(ancestors), _LEAST_TRUST)
        most = self._most_excess(standing.excess, is_fit)
        return Assurance(np.array(weights), np.stack(bounds, 1), ancestors >= 0, trust, bases, most)

    def _most_excess(self, excess: Floats, is_fit: Flags) -> float:
        """Somewhat beyond the farthest new taxon, unless a rate of outliers was asked for."""
        rate, probes = self._data.options.outlier_rate, self._probes
        if rate == 0 or not is_fit.any():
            return 1.0
        is_known = probes.absent.records < self._scorer.tree.sizes[probes.absent.labels]
        if rate and (rows := is_fit & is_known & ~probes.is_present).any():
            return float(np.quantile(excess[rows], 1 - rate))
        return float(np.quantile(excess[is_fit], _FARTHEST)) + _SLACK


def check_size(method: str, data: TrainingSet) -> None:
    if not data.has_sequences:
        raise DnaclassError(f"--method {method} needs sequences, not a table of features.")
    needed = int(_BYTES_PER_BASE * data.bases) + _BYTES_TO_LEARN * (data.bases > 1e7)
    require_memory(needed, f"an index of {data.count:,} references", "Use fewer of them.")


def fit(data: TrainingSet) -> Fit:
    return ReferenceLearner(data).fit()
