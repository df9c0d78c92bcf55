"""Split the lead of a record's nearest class over the next among the features."""

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints, groups_of, inlined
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
        rows, winners, others = np.arange(len(costs)), costs.argmin(axis=1), costs.copy()
        others[rows, winners] = np.inf
        runners_up = others.argmin(axis=1)
        runners_up[runners_up == winners] = 1  # all the others are ruled out
        with np.errstate(invalid="ignore"):
            return cls(winners, runners_up, costs[rows, runners_up] - costs[rows, winners])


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
    found.totals, sizes = terms.cumsum(axis=1)[:, -1], np.fmax(np.abs(terms), 0)
    for place in range(found.columns.shape[1]):
        best = sizes.argmax(axis=1)
        rows = np.flatnonzero(sizes[np.arange(len(best)), best])
        cells = rows, best[rows]
        found.columns[rows, place], sizes[cells] = best[rows], 0
        found.values[rows, place], found.contributions[rows, place] = features[cells], terms[cells]
    return found


def _squares(rule: ClassMetricRule, features: Floats, classes: Ints) -> Floats:
    """The terms d_j (S^-1 d)_j of each record's squared distance from its class."""
    terms = np.empty_like(features)
    for label, rows in groups_of(classes):
        gaps, mapping = features[rows] - rule.means[label], rule.mappings[label]
        terms[rows] = gaps * mapping.then(mapping.apply(gaps).T).T
    return terms
