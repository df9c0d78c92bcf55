"""Deal the records into folds, class by class, keeping related records together.

A unit is a set of records that share a fold: identical sequences, a group, the pieces of a record.
"""

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.features.examples import Examples
from dnaclass.runtime.arrays import Flags, Ints, scrambled
from dnaclass.runtime.bundles import bundle
from dnaclass.settings import TrainOptions

DEFAULT_FOLDS = 5
_MOST_UNITS_DEALT = 100_000  # the rest fall into folds by their keys, so memory stays flat
_LEAST_DEALT_PER_CLASS = 20
_ANY_KEY = np.iinfo(np.int64).max
_SMALL_SET = 200
_SMALL_SET_WITH_WORDS = 50  # each of their folds is a refit


class Census:
    """The distinct keys, each with a class and, where one was given, its groups."""

    def __init__(self, is_bounded: bool) -> None:
        self._is_bounded = is_bounded
        self._parts: list[Ints] = []  # rows of key, class and group (-1 for none)
        self._size = 0
        self.is_complete = True
        self._highest = np.empty(0, np.int64)  # for each class, the last key that can be kept

    def add(self, keys: Ints, labels: Ints, groups: Ints) -> None:
        is_wanted = keys <= np.append(self._highest, _ANY_KEY).take(labels, mode="clip")
        self._parts.append(np.array([keys, labels, groups])[:, is_wanted])
        self._size += self._parts[-1].shape[1]
        if self._is_bounded and self._size > 3 * _MOST_UNITS_DEALT:
            self._parts, self._size = [self._distinct()], 0

    def _distinct(self) -> Ints:
        """Sorted by class and key. If there are too many, each class keeps its lowest keys."""
        table = np.hstack(self._parts)
        table = table[:, np.lexsort(table[[2, 0, 1]])]
        table = table[:, np.r_[True, (table[:, 1:] != table[:, :-1]).any(axis=0)]]
        if self._is_bounded and (table.shape[1] > _MOST_UNITS_DEALT or not self.is_complete):
            self.is_complete = False
            labels = table[1]
            most = max(_LEAST_DEALT_PER_CLASS, _MOST_UNITS_DEALT // (labels[-1] + 1))
            places = np.arange(len(labels)) - np.searchsorted(labels, labels)
            self._highest = np.full(labels[-1] + 1, _ANY_KEY)
            self._highest[labels[places == most - 1]] = table[0, places == most - 1]
            table = table[:, places < most]
        return table

    def conflicts(self) -> int:
        """How many keys have more than one class."""
        keys, labels, _ = self._distinct()
        pairs = np.sort(keys[np.r_[True, (np.diff(keys) != 0) | (np.diff(labels) != 0)]])
        return len(set(pairs[1:][np.diff(pairs) == 0].tolist()))

    def ranks(self, class_order: Ints, seed: int) -> tuple[Ints, Ints]:
        """The sorted keys, and the turn in which each one's unit is dealt."""
        all_keys, labels, groups = self._distinct()
        keys, units = np.unique(all_keys, return_inverse=True)
        unit_of_key = _joined(units, groups) if (groups >= 0).any() else np.arange(len(keys))
        _, firsts = np.unique(unit_of_key[units], return_index=True)
        order = np.lexsort([scrambled(all_keys[firsts], seed), class_order[labels[firsts]]])
        return keys, np.argsort(order)[unit_of_key]


def _joined(keys: Ints, groups: Ints) -> Ints:
    """The unit of each key, where keys that share a group, even through others, are one unit."""
    from scipy.sparse import coo_matrix, csgraph

    count, grouped = keys.max() + 1, groups >= 0
    nodes = count + groups.max() + 1
    edges = (np.ones(grouped.sum()), (keys[grouped], count + groups[grouped]))
    _, components = csgraph.connected_components(coo_matrix(edges, (nodes, nodes)), directed=False)
    return np.unique(components[:count], return_inverse=True)[1]


@bundle
class FoldPlan:
    count: int
    scheme: str
    leaves_one_out: bool
    holdout: float | None  # fold 0 is this share, and the only one to be held out
    keys: Ints
    ranks: Ints
    in_blocks: Flags  # the classes whose records are too few, and so are cut into blocks
    seed: int

    @classmethod
    def make(
        cls, census: Census, class_order: Ints, in_blocks: Flags, options: TrainOptions, words: bool
    ) -> "FoldPlan":
        keys, ranks = census.ranks(class_order, options.seed)
        units, has_blocks = int(ranks.max()) + 1, bool(in_blocks.any())
        if options.folds == "loo" and has_blocks:
            raise DnaclassError("--folds loo needs more records in each class. Give a number.")
        is_small = units <= (_SMALL_SET_WITH_WORDS if words else _SMALL_SET) and not has_blocks
        is_small = is_small and census.is_complete
        is_free = not (options.folds or options.holdout or options.auto)
        leaves_one_out = options.folds == "loo" or (is_free and is_small)
        if leaves_one_out:
            count, scheme = units, "leave-one-group-out" if options.groups else "leave-one-out"
        elif options.holdout:
            count, scheme = 2, f"a stratified holdout of {options.holdout:.0%}"
        else:
            count = int(options.folds or DEFAULT_FOLDS)
            scheme = f"{count} stratified folds" + (" of whole groups" if options.groups else "")
        if has_blocks:
            scheme += ", within-genome (contiguous blocks of the same records)"
        return cls(
            count, scheme, leaves_one_out, options.holdout, keys, ranks, in_blocks, options.seed
        )

    @property
    def held_out(self) -> range:
        return range(1 if self.holdout else self.count)

    def assign(self, examples: Examples) -> Ints:
        at = np.minimum(np.searchsorted(self.keys, examples.keys), len(self.keys) - 1)
        by_chance = scrambled(examples.keys, self.seed) >> 32
        ranks = np.where(self.keys[at] == examples.keys, self.ranks[at], by_chance)
        blocked = self.in_blocks[examples.labels] & ~np.isnan(examples.places)
        if self.holdout:
            places = np.where(blocked, examples.places, (ranks + 0.5) * self.holdout % 1)
            return (places >= self.holdout).astype(np.int64)
        return np.where(blocked, examples.places * self.count, ranks % self.count).astype(np.int64)
