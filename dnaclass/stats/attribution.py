"""Split the lead of a record's nearest class over the next among the features."""

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints, groups_of, inlined
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.rules import ClassMetricRule, Rule, SharedMetricRule

NO_COLUMN = -1


@bundle
class Rivals:
    winners: Ints
    runners_up: Ints
    margins: Floats  # the runner-up's cost less the winner's; NaN with no data

    @classmethod
    def of(cls, costs: Floats) -> "Rivals":
        winners, runners_up = np.zeros((2, len(costs)), np.int64)
        rivals = cls(winners, runners_up, np.empty(len(costs)))
        _find_rivals(costs, rivals.winners, rivals.runners_up, rivals.margins)
        return rivals


@kernel
def _find_rivals(costs: Floats, winners: Ints, runners_up: Ints, margins: Floats) -> int:
    for row in range(len(costs)):
        first, second = (1, 0) if costs[row, 1] < costs[row, 0] else (0, 1)
        for label in range(2, costs.shape[1]):
            if costs[row, label] < costs[row, first]:
                first, second = label, first
            elif costs[row, label] < costs[row, second]:
                second = label
        winners[row], runners_up[row] = first, second
        margins[row] = costs[row, second] - costs[row, first]
    return 0


@bundle
class Largest:
    """Each record's greatest contributions in size, in order. Shapes are (records, most)."""

    columns: Ints  # NO_COLUMN after the last
    values: Floats
    contributions: Floats
    totals: Floats  # (records,): of all the contributions, named or not

    @classmethod
    def empty(cls, records: int, most: int) -> "Largest":
        values, contributions = np.zeros((2, records, most))
        return cls(np.full((records, most), NO_COLUMN), values, contributions, np.zeros(records))


@inlined
def keep_if_large(
    record: int, column: int, value: float, share: float, columns: Ints, values: Floats,
    contributions: Floats,
) -> None:  # fmt: skip
    at = columns.shape[1] - 1
    if abs(share) <= abs(contributions[record, at]):
        return
    while at and abs(share) > abs(contributions[record, at - 1]):
        columns[record, at], values[record, at] = columns[record, at - 1], values[record, at - 1]
        contributions[record, at] = contributions[record, at - 1]
        at -= 1
    columns[record, at], values[record, at], contributions[record, at] = column, value, share


def linear_terms(rule: SharedMetricRule) -> Floats:
    """(features, classes). Up to what all classes share, a cost is a constant less x @ merits."""
    return rule.mapping.then(np.ascontiguousarray(2 * rule.centres.T))


def largest_terms(
    rule: Rule, slopes: Floats | None, features: Floats, rivals: Rivals, most: int
) -> Largest:
    """Linear rules measure each feature from the training mean. `slopes` are theirs, transposed."""
    terms: Floats
    if isinstance(rule, ClassMetricRule):
        terms = _squares(rule, features, rivals.runners_up) - _squares(
            rule, features, rivals.winners
        )
    else:
        assert slopes is not None
        terms = slopes.take(rivals.winners, axis=0)
        terms -= slopes.take(rivals.runners_up, axis=0)
        terms *= features - rule.origin
    found = Largest.empty(len(features), min(most, features.shape[1]))
    _keep_largest(terms, features, found.columns, found.values, found.contributions, found.totals)
    return found


def _squares(rule: ClassMetricRule, features: Floats, classes: Ints) -> Floats:
    """The terms d_j (S^-1 d)_j of each record's squared distance from its class."""
    terms = np.empty_like(features)
    for label, rows in groups_of(classes):
        gaps, mapping = features[rows] - rule.means[label], rule.mappings[label]
        terms[rows] = gaps * mapping.then(mapping.apply(gaps).T).T
    return terms


@kernel
def _keep_largest(
    terms: Floats,
    features: Floats,
    columns: Ints,
    values: Floats,
    contributions: Floats,
    totals: Floats,
) -> int:
    for row in range(len(terms)):
        for column in range(terms.shape[1]):
            share = terms[row, column]
            totals[row] += share
            if abs(share) > 0:
                keep_if_large(
                    row, column, features[row, column], share, columns, values, contributions
                )
    return 0
