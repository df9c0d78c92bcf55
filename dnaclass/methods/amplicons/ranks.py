"""From a query's kinship to each class's share, and to what bears on the call at each rank."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dnaclass.io.stored import State, Stored
from dnaclass.learning.predictor import Predictions
from dnaclass.methods.amplicons.alignment import SOFTENING, Kinship
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.stats.logistic import fit_odds, log_softmax

# Beforehand, the weights of `class_terms`. Training moves them as far as its records warrant.
CLASS_PRIOR = np.zeros((3, 11))
CLASS_PRIOR[0] = -0.5, -0.7, -0.7, 0, -2, -0.5, 0, 0.4, 0, 0.1, 0
MEASURES = [
    "odds",  # of the taxon against its rivals, from their classes' shares
    "own",  # the distance to its closest reference
    "length",  # of the stretch that was compared
    "rival",  # the distance to the closest reference of another taxon
    "second",  # and to the second closest of its own
    "size",  # its records
    "mosaic",  # the distance to the best blend of one class's references
    "gap",  # from own to rival, in standard errors
    "kin",  # its classes in the shortlist
    "cousin",  # the distance to the rival at the rank above
    "rate",  # own again, without the logarithm
    "overlap",  # the share of the stretch that the nearest reference covers
]
_USUAL_LENGTH, _SHORTEST = 300, 20
_USUAL_RATE = 1 / 30
_UNLISTED = 2e-3  # the share of all the classes that the shortlist missed
_NAMED_MARGIN = 0.03  # a named descendant is the nearest class unless it is this much farther
_FAR = 1e9
_TIE = 1e-9


@dataclass
class Standing:
    """The classes near each query, from the nearest on."""

    labels: Ints  # (queries, COLUMNS): from the nearest class on; negative past the last
    shares: Floats  # the chance of each, if the query is of a known class
    evidence: Floats  # the score of the best aligned stretch
    excess: Floats  # a low estimate of the share of bases that differ from the nearest reference
    is_copy: Flags  # of some reference, from end to end
    rank_shares: Floats  # (queries, ranks): of the nearest class's taxon; 1 where it has none
    measures: Floats  # (queries, ranks, MEASURES)

    @property
    def equals(self) -> Flags:
        """The classes that fit as well as the nearest."""
        return (self.labels >= 0) & (self.shares >= self.shares[:, :1] - _TIE)


@dataclass
class Tree:
    """The classes' lineages, and the records of each class."""

    ancestors: Ints  # (classes, ranks); negative where a rank has no name
    sizes: Ints

    @cached_property
    def taxon_sizes(self) -> Ints:
        """The last is that of no taxon."""
        sizes = np.zeros(max(self.ancestors.max() + 1, len(self.ancestors)) + 1, np.int64)
        np.add.at(sizes, self.ancestors, self.sizes[:, None])
        return sizes

    @cached_property
    def depths(self) -> Ints:
        """The index of each class's last rank."""
        return np.asarray(self.ancestors.shape[1] - 1 - (self.ancestors[:, ::-1] >= 0).argmax(1))

    @cached_property
    def is_inner(self) -> Flags:
        """Classes whose lineage ends early and is the start of another's."""
        return self.taxon_sizes[: len(self.sizes)] > self.sizes


@dataclass
class Absent:
    """For each held-out query: its class, and the records of that class or above left out."""

    labels: Ints
    records: Ints


def class_terms(kin: Kinship, tree: Tree, absent: Absent | None) -> tuple[Floats, Floats]:
    """The queries' settings (3, queries), and their classes' terms (terms, queries, COLUMNS).

    A class scores the weighted products of the two, since what a term is worth depends on how long
    the query is, and how new. An inner class is no group, and counts as one record.
    """
    sizes, is_group = tree.sizes[kin.labels], ~tree.is_inner[kin.labels]
    if absent:
        sizes = sizes - absent.records[:, None] * (kin.labels == absent.labels[:, None])
    spans = np.maximum(kin.spans, _SHORTEST)[:, None]
    least = np.where(kin.labels >= 0, kin.best, spans).min(axis=1, keepdims=True)
    noise = np.sqrt(least + 2 * SOFTENING)
    terms = np.empty((CLASS_PRIOR.shape[1], *sizes.shape))
    terms[0] = np.log(kin.best + SOFTENING)
    terms[1] = np.maximum(kin.best - least, 0) / noise
    terms[2] = np.minimum(terms[1], 1.5)
    terms[3] = np.log(kin.edits + SOFTENING)
    group = [kin.mosaic, kin.mean, np.minimum(kin.second, least + 4 * noise)]
    terms[4:7] = np.log(np.where(is_group, group, kin.best) + SOFTENING)
    terms[7:10] = np.log(np.maximum([kin.support, kin.members, sizes], 1)) * is_group
    terms[10] = np.log(kin.votes + 2 * SOFTENING)
    novelty = np.log((least + SOFTENING) / (spans * _USUAL_RATE))
    return np.hstack([np.ones_like(novelty), _length(spans), novelty]).T, terms


def _length(bases: Ints | Floats) -> Floats:
    return np.log(np.maximum(bases, _SHORTEST) / _USUAL_LENGTH)


def ranked(
    kin: Kinship, tree: Tree, weights: Floats, absent: Absent | None
) -> tuple[Standing, Ints]:
    """Also the columns of `kin` in the order of the standing's."""
    is_listed, is_copy = kin.labels >= 0, kin.copies.sum(axis=1) > 0
    settings, terms = class_terms(kin, tree, absent)
    scores = np.einsum("tq,tqc->qc", np.einsum("sq,st->tq", settings, weights), terms)
    shares = np.exp(log_softmax(np.where(is_listed, scores, -_FAR))) * is_listed
    shares[is_copy] = kin.copies[is_copy] / kin.copies[is_copy].sum(axis=1, keepdims=True)
    passed_on = _passed_down(shares, kin, tree)
    order = np.lexsort([kin.labels, -passed_on.round(12), ~is_listed])
    labels = np.take_along_axis(kin.labels, order, 1)
    edits = np.take_along_axis(kin.edits, order[:, :1], 1)[:, 0]
    excess = (edits - 2 * np.sqrt(edits)) / np.maximum(kin.spans, 1)
    by_rank = _measured(kin, shares, order[:, 0], tree, absent)
    # Every record has a nearest class, even one that shares no word with any.
    labels[labels[:, 0] < 0, 0] = tree.sizes.argmax()
    shares = np.take_along_axis(passed_on, order, 1)
    return Standing(labels, shares, kin.evidence * 1.0, excess, is_copy, *by_rank), order


def _passed_down(shares: Floats, kin: Kinship, tree: Tree) -> Floats:
    """An inner class in the lead gives its share to its best descendant, if that is near enough."""
    shares = shares.copy()
    for _ in range(tree.ancestors.shape[1] - 1):
        first = shares.argmax(axis=1)
        rows = np.flatnonzero(tree.is_inner[kin.labels[np.arange(len(first)), first]])
        first, labels = first[rows], kin.labels[rows]
        leader = kin.labels[rows, first][:, None]
        is_heir = (tree.ancestors[labels, tree.depths[leader]] == leader) & (labels != leader)
        reach = kin.best[rows, first] + _NAMED_MARGIN * kin.spans[rows]
        claims = shares[rows] * (is_heir & (kin.best[rows] <= reach[:, None]))
        has_heir = claims.any(axis=1)
        if not has_heir.any():
            break
        rows, first, claims = rows[has_heir], first[has_heir], claims[has_heir]
        shares[rows] += shares[rows, first][:, None] * claims / claims.sum(axis=1, keepdims=True)
        shares[rows, first] = 0
    return shares


def _measured(
    kin: Kinship, shares: Floats, first: Ints, tree: Tree, absent: Absent | None
) -> tuple[Floats, Floats]:
    """The share and the MEASURES of the nearest class's taxon at each rank."""
    rows, ranks = np.arange(len(first)), tree.ancestors.shape[1]
    # With the queries last, each step is a long vector operation.
    labels, shares = kin.labels.T.copy(), shares.T.copy()
    best, second, mosaic = kin.best.T.copy(), kin.second.T.copy(), kin.mosaic.T.copy()
    is_listed, spans = labels >= 0, np.maximum(kin.spans, _SHORTEST)
    is_rival, cousin = np.zeros_like(is_listed), np.full(len(rows), _FAR)
    rank_shares, measures = np.ones((ranks, len(rows))), np.zeros((ranks, len(MEASURES), len(rows)))
    overlap = np.log(np.maximum(kin.overlap[rows, first], _SHORTEST) / spans)

    def level(distances: Floats) -> Floats:
        return np.log((distances + 1) / (spans * _USUAL_RATE))

    for rank, all_taxa in enumerate(tree.ancestors.T):
        taxa = all_taxa[labels]
        taxon = taxa[first, rows]
        is_kin = is_listed & (taxa == taxon) & (taxon >= 0)
        is_rival |= is_listed & ~is_kin & (taxa >= 0) & (taxon >= 0)
        is_kin &= ~is_rival
        ours, theirs = (shares * is_kin).sum(axis=0), (shares * is_rival).sum(axis=0)
        np.divide(ours, ours + theirs, out=rank_shares[rank], where=ours > 0)
        distances = np.where(is_kin, best, _FAR)
        closest = distances.argmin(axis=0)
        own = np.minimum(distances[closest, rows], spans)
        distances[closest, rows] = second[closest, rows]
        far = np.maximum(best.max(axis=0), own + spans / 10)
        rival = np.minimum(np.where(is_rival, best, _FAR).min(axis=0), far)
        size = tree.taxon_sizes[taxon]
        if absent:
            size = size - absent.records * (all_taxa[absent.labels] == taxon)
        measures[rank] = (
            np.log((ours + _UNLISTED) / (theirs + _UNLISTED)),
            level(own),
            _length(spans),
            level(rival),
            level(np.minimum(distances.min(axis=0), far)),
            np.log(np.maximum(size, 1)),
            level(np.minimum(np.where(is_kin, mosaic, _FAR).min(axis=0), own)),
            np.minimum((rival - own) / np.sqrt(own + 2 * SOFTENING), 8),
            np.log(np.maximum(is_kin.sum(axis=0), 1)),
            level(np.minimum(cousin, far)),
            own / (spans * _USUAL_RATE),
            overlap,
        )
        cousin = rival
    return rank_shares.T, measures.transpose(2, 0, 1)


_LEADING = 3  # the measures that are also multiplied by every other
_PAIRS = np.array([(a, b) for a in range(_LEADING) for b in range(a, len(MEASURES))]).T
_PRIOR = {"constant": 0.5, "odds": 0.5, "own": -0.7, "rival": 0.5, "rate": -0.5, "overlap": 0.3}
_ALONE = ["constant", *MEASURES]
# The weights that are believed beforehand, and how firmly, in the order of `_terms`.
_WEIGHTS = np.r_[[_PRIOR.get(name, 0) for name in _ALONE], np.zeros(_PAIRS.shape[1]), -1]
_PULL = np.r_[np.full(len(_ALONE), 2.0), np.full(_PAIRS.shape[1] + 1, 20.0)]
_CHANCE_MARGIN = 9  # bases of evidence beyond what chance gives about once
_MOST_CONFIDENT = 0.9999


@dataclass
class Assurance(Stored, tag="assurance", keys="weights bounds named trust bases most_excess"):
    """A logistic regression for each rank."""

    weights: Floats  # (ranks, terms)
    bounds: Floats  # (2, ranks, MEASURES): products are not extrapolated beyond these
    is_named: Flags  # (classes, ranks)
    trust: Floats  # for each rank: that a copy of some references is of one of their taxa
    bases: int  # of the references
    most_excess: float

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        self = super().restore(state, version)
        ranks = self.is_named.shape[1]
        shapes = self.weights.shape, self.bounds.shape, self.trust.shape
        expected = (ranks, len(_WEIGHTS)), (2, ranks, len(MEASURES)), (ranks,)
        if shapes != expected or self.bases < 1:
            raise ValueError("its ranks do not fit together")
        return self

    def predictions(self, standing: Standing, lengths: Ints) -> Predictions:
        nearest, equals = standing.labels[:, 0], standing.equals
        is_kin = is_related(standing, lengths, self.bases)
        is_foreign = (~is_kin | (standing.excess > self.most_excess)) & ~standing.is_copy
        by_rank = self._by_rank(standing, is_kin)
        return Predictions(
            nearest,
            by_rank[:, -1],
            equals.sum(axis=1) > 1,
            lambda rows: self._probabilities(standing.labels[rows], standing.shares[rows]),
            is_outlier=is_foreign,
            by_rank=by_rank,
        )

    def _by_rank(self, standing: Standing, is_related: Flags) -> Floats:
        """A rank at which the lineage has no name takes the confidence of the one above."""
        chances = np.empty_like(standing.rank_shares)
        for rank, weights in enumerate(self.weights):
            terms = _terms(standing.measures[:, rank], self.bounds[:, rank])
            chances[:, rank] = (1 + np.tanh(np.einsum("qt,t->q", terms, weights) / 2)) / 2
        chances = np.minimum(chances, standing.rank_shares) * is_related[:, None]
        chances = np.where(standing.is_copy[:, None], standing.rank_shares * self.trust, chances)
        chances[~self.is_named[standing.labels[:, 0]] & ~np.isnan(chances)] = 1
        return np.minimum.accumulate(np.minimum(chances, _MOST_CONFIDENT), axis=1)

    def _probabilities(self, labels: Ints, shares: Floats) -> Floats:
        """Given that the record is of one of the classes."""
        table = np.zeros((len(labels), len(self.is_named)))
        rows, columns = np.nonzero(labels >= 0)
        table[rows, labels[rows, columns]] = shares[rows, columns]
        unshared = 1 - shares.sum(axis=1, keepdims=True)  # all, if nothing aligned
        return np.asarray(table + unshared.clip(0) / table.shape[1])


def is_related(standing: Standing, lengths: Ints, bases: int) -> Flags:
    """Whether some stretch aligns better than chance allows among so many bases."""
    chance = np.log(2.0 * bases * np.maximum(lengths, 1)) / math.log(4)
    return standing.evidence >= chance + _CHANCE_MARGIN


def _terms(measures: Floats, bounds: Floats) -> Floats:
    measures = np.ascontiguousarray(measures.T)
    held = measures.clip(bounds[0, :, None], bounds[1, :, None])
    # Ever farther must mean ever less sure, whatever the references had to show of it.
    beyond = np.maximum(measures - held, 0)[MEASURES.index("rate")]
    return np.vstack([np.ones_like(beyond), held, held[_PAIRS[0]] * held[_PAIRS[1]], beyond]).T


def fit_rank(measures: Floats, is_right: Flags, weights: Floats) -> tuple[Floats, Floats]:
    """The weights and the bounds of one rank."""
    bounds = np.array([[-10.0], [10.0]]).repeat(len(MEASURES), axis=1)
    if len(measures):
        bounds = np.array([measures.min(axis=0), measures.max(axis=0)])
    return fit_odds(_terms(measures, bounds), is_right, weights, _WEIGHTS, _PULL), bounds
