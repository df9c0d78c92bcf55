"""Score records by their exact matches, and say whether those prove a class.

A record's costs are -2 log odds of each class against the nearest. Three more columns follow: its
proof, which is 1 where the nearest class covers just enough of it; its support, the share that the
class covers; and the cost of having one hit fewer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from dnaclass.families.interface import (
    FOREIGN,
    PROVEN,
    UNTESTED,
    Calibration,
    Scorer,
    Verdicts,
)
from dnaclass.families.match_composition import UNIT, MatchComposition
from dnaclass.families.match_index import Matches, MatchIndex
from dnaclass.families.match_reasons import stretches_covered
from dnaclass.families.reasons import Reasons
from dnaclass.features.records import Records
from dnaclass.features.seeds import SPANS, joined_letters
from dnaclass.formats.texts import Texts
from dnaclass.numerics.attribution import Rivals
from dnaclass.numerics.confidence import NO_CLASS, POSTERIOR
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.kernel import inlined, kernel

_EXTRA_COLUMNS = 3
_PROOF, _SUPPORT, _HIT_COST = range(-_EXTRA_COLUMNS, 0)
# The bases that seeds of 20 must cover, by the informative bases of the record. A long read may be
# noisy, so 1% will do. What is longer still is an assembly, where relatives reach 10%.
_INFORMATIVE = (16, 42, 142, 300, 1_000, 30_000, 200_000, 2e13)
_NEEDED = (20, 25, 34, 39, 47, 300, 30_000, 3e12)
# Log odds, fitted on reads of other strains than those in the index.
_PER_HIT = 4.0
_NOISE = 0.3  # where errors hide many hits, they also lend a few to a close runner-up
_PER_LONE_HIT = 2.5  # in a record without proof
_PER_ROOT_OF_WORDS = 3.6  # for composition, whose words are far from independent
_LEAST_DOUBT, _DOUBT_IF_UNCOVERED = 2e-4, 0.005  # mobile elements match the wrong species
_NEGLIGIBLE = 40.0  # a cost that changes no printed digit
_SURE = 0.999
_MOST_EQUALS = 64


@dataclass
class MatchScorer(Scorer, tag="matches", keys="index composition log_priors"):
    """The class with the most hits is nearest. Without proof, composition has a say too."""

    index: MatchIndex
    composition: MatchComposition
    log_priors: Floats

    def __post_init__(self) -> None:
        classes = self.index.classes
        if not self.composition.weights.shape[1:] == self.log_priors.shape == (classes,):
            raise ValueError("the composition does not match the index")
        self.width = 3 * classes + 3

    def __str__(self) -> str:
        return f"exact matches of {self.index.span} bases, both strands"

    def costs(self, records: Records) -> Floats:
        if records.sequences is None:
            return super().costs(records)
        return self._costs_of_mates([joined_letters(records)])

    def pair_costs(self, first: Records, second: Records) -> Floats:
        return self._costs_of_mates([joined_letters(first), joined_letters(second)])

    def _costs_of_mates(self, mates: list[Texts]) -> Floats:
        found = self.index.matches(mates)

        def sums(rows: Ints) -> Floats:
            return reduce(np.add, (self.composition.sums(mate[rows]) for mate in mates))

        return self._costs(found, self._needed(found.informative), sums)

    def tally(self, records: Records) -> Floats:
        """A file needs as much covered as its records do between them."""
        letters = joined_letters(records)
        found = self.index.matches([letters])
        needed = self._needed(found.informative) * (found.informative > 0)
        columns = [
            found.informative,
            needed,
            found.hits,
            found.covered,
            self.composition.sums(letters),
        ]
        return np.column_stack(columns)

    def costs_of(self, tally: Floats) -> Floats:
        classes = self.index.classes
        hits, covered, sums = np.split(tally[:, 2:], [classes, 2 * classes], axis=1)
        found = Matches(hits, covered, tally[:, 0])
        return self._costs(found, np.maximum(tally[:, 1], 1), sums.__getitem__)

    def _needed(self, informative: Floats) -> Floats:
        """Longer seeds are found less often, and are seldom chance. One is never enough."""
        span = self.index.span
        needed = np.maximum(np.multiply(_NEEDED, SPANS[0] / span), span)
        return np.interp(informative, _INFORMATIVE, needed)

    def _costs(self, found: Matches, needed: Floats, sums_of: Callable[[Ints], Floats]) -> Floats:
        costs = np.empty((len(needed), self.index.classes + _EXTRA_COLUMNS))
        rows = np.empty(len(needed), np.int64)
        rows = rows[
            : _costs_of_hits(found.hits, found.covered, found.informative, needed, costs, rows)
        ]
        _costs_without_proof(sums_of(rows), rows, found.hits, self.log_priors, costs)
        return costs

    @staticmethod
    def nearest(costs: Floats) -> Ints:
        return Scorer.nearest(costs[:, :_PROOF])

    def plane_features(self, records: Records) -> Floats:
        """The share of a record that each class covers, and its GC content."""
        found, bases = self.index.matches([joined_letters(records)]), records.values
        gc = (bases[:, 1] + bases[:, 2]) / np.maximum(bases.sum(axis=1), 1)
        return np.column_stack([found.covered / np.maximum(found.informative, 1)[:, None], gc])

    def explain(self, records: Records, most: int) -> Reasons:
        letters = joined_letters(records)
        costs = self._costs_of_mates([letters])
        return stretches_covered(
            self.index, letters, Rivals.of(costs[:, :_PROOF]), costs[:, _HIT_COST], most
        )


@kernel
def _costs_of_hits(
    hits: Floats, covered: Floats, informative: Floats, needed: Floats, costs: Floats, rows: Ints
) -> int:
    """Lists the rows without proof, and returns their number."""
    classes, count = hits.shape[1], 0
    for row in range(len(hits)):
        most = second = bases = 0.0
        for label in range(classes):
            second = max(second, min(most, hits[row, label]))
            most = max(most, hits[row, label])
        for label in range(classes):
            bases = max(bases, covered[row, label] * (hits[row, label] == most))
        support = bases / max(informative[row], 1)
        hit_cost = 2 * _PER_HIT / np.sqrt(1 + _NOISE * (1 - support) * second)
        for label in range(classes):
            costs[row, label] = hit_cost * (most - hits[row, label])
        costs[row, _PROOF], costs[row, _SUPPORT] = bases / needed[row], support
        costs[row, _HIT_COST], rows[count] = hit_cost, row
        count += costs[row, _PROOF] < 1
    return count


@kernel
def _costs_without_proof(
    sums: Floats, rows: Ints, hits: Floats, log_priors: Floats, costs: Floats
) -> int:
    classes = len(log_priors)
    for index in range(len(rows)):
        row, words = rows[index], sums[index, -1]
        scale = -UNIT * _PER_ROOT_OF_WORDS / np.sqrt(words) if words else np.nan
        least = np.inf
        for label in range(classes):
            odds = scale * sums[index, label] + _PER_LONE_HIT * hits[row, label] + log_priors[label]
            costs[row, label], least = -2 * odds, min(least, -2 * odds)
        for label in range(classes):
            costs[row, label] -= least
        costs[row, _HIT_COST] = 2 * _PER_LONE_HIT
        if not words:
            costs[row] = np.nan
    return 0


@dataclass
class MatchCalibration(Calibration, tag="match-calibration", keys="ancestors broad"):
    ancestors: Ints  # (classes, ranks), or no columns if the classes are no lineages
    broad: Flags  # the classes whose new members match nothing, and so cannot be asked for proof
    gives_ranks = True

    def verdicts(self, costs: Floats, lengths: Ints) -> Verdicts:
        nearest, membership = np.empty((2, len(costs)), np.int64)
        confidence, support = np.empty((2, len(costs)))
        tied = np.empty(len(costs), np.bool_)
        _judge(costs, self.broad, nearest, confidence, tied, membership, support)
        verdicts = Verdicts(nearest, confidence, tied, membership, support=support)
        verdicts.equals = _equals(costs[:, :_PROOF], tied)
        if self.ancestors.size:
            verdicts.by_rank = self._by_rank(costs, lengths, verdicts)
        return verdicts

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        doubt: Floats = _doubt(costs[:, _SUPPORT, None])
        shares = POSTERIOR.probabilities(costs[:, :_PROOF], lengths)
        return shares * (1 - doubt) + doubt / len(self.broad)

    def _by_rank(self, costs: Floats, lengths: Ints, verdicts: Verdicts) -> Floats:
        """Classes that share a record's matches add up to their common ancestor."""
        by_rank = np.repeat(verdicts.confidence[:, None], self.ancestors.shape[1], axis=1)
        rows = np.flatnonzero(verdicts.confidence < _SURE)
        shares = self.probabilities(costs[rows], lengths[rows])
        _add_up_kin(shares, rows, verdicts.nearest, self.ancestors.T.copy(), by_rank)
        return by_rank


@inlined
def _doubt(support: Any) -> Any:
    return _LEAST_DOUBT + _DOUBT_IF_UNCOVERED * (1 - support) * (1 - support)


@kernel
def _judge(
    costs: Floats, broad: Flags, nearest: Ints, confidence: Floats, tied: Flags, membership: Ints,
    support: Floats,
) -> int:  # fmt: skip
    """The least cost is exactly 0, which spares this the search that other families need."""
    classes = len(broad)
    for row in range(len(costs)):
        first, equals, is_proven = NO_CLASS, 0, costs[row, _PROOF] >= 1
        second = np.inf
        for label in range(classes - 1, -1, -1):
            is_least = costs[row, label] == 0
            first, equals = label if is_least else first, equals + is_least
            second = min(second, np.inf if is_least else costs[row, label])
        total = np.float64(equals)
        if second < _NEGLIGIBLE:
            for label in range(classes):
                cost = costs[row, label]
                total += np.exp(-cost / 2) if 0 < cost < _NEGLIGIBLE else 0
        doubt = _doubt(costs[row, _SUPPORT])
        nearest[row], tied[row] = first, equals > 1
        confidence[row] = (1 - doubt) / total + doubt / classes
        membership[row] = PROVEN if is_proven else UNTESTED if broad[first] else FOREIGN
        support[row] = costs[row, _SUPPORT] if equals else 0
    return 0


@kernel
def _add_up_kin(shares: Floats, rows: Ints, nearest: Ints, taxa: Ints, by_rank: Floats) -> int:
    for index in range(len(rows)):
        for rank in range(len(taxa)):
            taxon, total = taxa[rank, nearest[rows[index]]], 0.0
            for label in range(shares.shape[1]):
                total += shares[index, label] * (taxa[rank, label] == taxon)
            by_rank[rows[index], rank] = min(total, 1)
    return 0


def _equals(costs: Floats, is_tied: Flags) -> Ints:
    """For each tied record, the classes with the least cost; none if they are too many to list."""
    rows, labels = np.nonzero(costs[tied := np.flatnonzero(is_tied)] == 0)
    counts = np.bincount(rows, minlength=len(tied))
    places = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    listed = counts[rows] <= _MOST_EQUALS
    equals = np.full((len(costs), places[listed].max(initial=0) + 1), NO_CLASS, np.int32)
    equals[tied[rows[listed]], places[listed]] = labels[listed]
    return equals
