"""Why a record's nearest class won, as rows."""

from collections.abc import Callable, Sequence

import numpy as np

from dnaclass.features.blocks import Block, Blocks
from dnaclass.features.columns import Space
from dnaclass.features.composition import Composition
from dnaclass.features.records import Records
from dnaclass.features.word_shares import WordRule
from dnaclass.features.words import reverse_complements
from dnaclass.formats.texts import Texts
from dnaclass.numerics.attribution import NO_COLUMN, Largest, Rivals, largest_terms, merits_of
from dnaclass.numerics.rules import Rule, SharedMetricRule
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.bundles import bundle


@bundle
class Reasons:
    """Rows of `explain`, in the order of their records."""

    rows: Ints  # the record that each belongs to
    features: Texts
    values: Floats
    contributions: Floats
    # For each record: the runner-up's cost less the winner's, and the part that no feature moves.
    # Given the first, `explain` adds the rows (constant) and (others).
    margins: Floats | None = None
    constants: Floats | None = None

    @classmethod
    def of(cls, found: Largest, rivals: Rivals, names: Callable[[Ints], Texts]) -> "Reasons":
        is_named = (found.columns != NO_COLUMN) & ~np.isnan(rivals.margins)[:, None]
        return cls(
            np.nonzero(is_named)[0], names(found.columns[is_named]), found.values[is_named],
            found.contributions[is_named], rivals.margins, rivals.margins - found.totals,
        )  # fmt: skip

    @classmethod
    def of_words(
        cls, rules: Sequence[WordRule], sequences: Texts, rivals: Rivals, most: int
    ) -> "Reasons":
        parts = [rule.largest(sequences, rivals, most) for rule in rules]
        if len(rules) == 1:
            return cls.of(parts[0], rivals, rules[0].blocks.names)
        # A column's number then also tells its rule.
        columns = np.hstack(
            [
                np.where(p.columns < 0, NO_COLUMN, p.columns * len(rules) + i)
                for i, p in enumerate(parts)
            ]
        )
        tables = (
            columns,
            np.hstack([p.values for p in parts]),
            np.hstack([p.contributions for p in parts]),
        )
        order = np.argsort(-np.abs(tables[2]), axis=1, kind="stable")[:, :most]
        columns, values, shares = (np.take_along_axis(each, order, axis=1) for each in tables)

        def names(numbers: Ints) -> Texts:
            own, which = np.divmod(numbers, len(rules))
            texts = [rule.blocks.names(own[which == i]) for i, rule in enumerate(rules)]
            return Texts.concatenate(texts)[np.argsort(np.argsort(which, kind="stable"))]

        totals = np.sum([part.totals for part in parts], axis=0)
        return cls.of(Largest(columns, values, shares, totals), rivals, names)


class DenseReasons:
    """Explains a rule of means and covariances."""

    def __init__(self, space: Space, rule: Rule) -> None:
        self._space, self._rule, self._names = space, rule, Texts.of(space.names)
        self._merits = merits_of(rule).T.copy() if isinstance(rule, SharedMetricRule) else None

    def explain(self, records: Records, costs: Floats, most: int) -> Reasons:
        rivals, features = Rivals.of(costs), self._space.measure(records)
        found = largest_terms(self._rule, self._merits, features, rivals, most)
        return Reasons.of(found, rivals, self._names.__getitem__)

    def word_rules(self) -> list[WordRule]:
        """A linear rule on frequencies is a sum over words, and composition one over bases."""
        space = self._space
        if self._merits is None or not isinstance(space, Composition):
            return []
        na, nt, ng = self._merits.T[:3]
        merits = np.vstack([na, 0 * na, ng, nt, self._merits.T[3:]])
        blocks = Blocks([Block("1" * k) for k in [1, *space.ks]], "forward")
        if space.strand == "both":
            edges = zip(blocks.edges, [1, *space.ks], strict=False)
            twins = [first + reverse_complements(np.arange(4**k), k) for first, k in edges]
            merits = (merits + merits[np.concatenate(twins)]) / 2
        return [WordRule(blocks, np.arange(len(merits), dtype=np.int32), merits, 1, False)]
