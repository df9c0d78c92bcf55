"""The calibration of `references`: the chance that a call is right down to each rank."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from dnaclass.families.interface import FOREIGN, PROVEN, Calibration, Verdicts
from dnaclass.families.standing import MEASURES, Standing
from dnaclass.formats.stored import State
from dnaclass.numerics.confidence import NO_CLASS
from dnaclass.numerics.logistic import fit_odds
from dnaclass.runtime.arrays import Flags, Floats, Ints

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
class Assurance(Calibration, tag="assurance", keys="weights bounds named trust bases most_excess"):
    """A logistic regression for each rank."""

    weights: Floats  # (ranks, terms)
    bounds: Floats  # (2, ranks, MEASURES): products are not extrapolated beyond these
    is_named: Flags  # (classes, ranks)
    trust: Floats  # for each rank: that a copy of some references is of one of their taxa
    bases: int  # of the references
    most_excess: float

    min_confidence = 0.8
    gives_ranks = True

    @classmethod
    def restore(cls, state: State, version: int) -> Self:
        self = super().restore(state, version)
        ranks = self.is_named.shape[1]
        shapes = self.weights.shape, self.bounds.shape, self.trust.shape
        expected = (ranks, len(_WEIGHTS)), (2, ranks, len(MEASURES)), (ranks,)
        if shapes != expected or self.bases < 1:
            raise ValueError("its ranks do not fit together")
        return self

    def verdicts(self, costs: Floats, lengths: Ints) -> Verdicts:
        standing = Standing.of(costs)
        nearest, equals = standing.labels[:, 0], standing.equals
        is_kin = is_related(standing, lengths, self.bases)
        is_foreign = (~is_kin | (standing.excess > self.most_excess)) & ~standing.is_copy
        by_rank = self._by_rank(standing, is_kin)
        return Verdicts(
            nearest,
            by_rank[:, -1],
            equals.sum(axis=1) > 1,
            np.where(is_foreign & (nearest >= 0), FOREIGN, PROVEN),
            by_rank,
            np.where(equals, standing.labels, NO_CLASS),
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

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        """Given that the record is of one of the classes."""
        standing = Standing.of(costs)
        table = np.zeros((len(costs), len(self.is_named)))
        rows, columns = np.nonzero(standing.labels >= 0)
        table[rows, standing.labels[rows, columns]] = standing.shares[rows, columns]
        unshared = 1 - standing.shares.sum(axis=1, keepdims=True)  # all, if nothing aligned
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
