"""Labelled records as methods learn from them: how long ones are cut, and dealt into folds.

A unit is a set of records that share a fold: copies, a group, the pieces of a record.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dnaclass.errors import DnaclassError
from dnaclass.io.bases import KIND
from dnaclass.io.records import Records, windows
from dnaclass.io.texts import Texts, as_array
from dnaclass.kmers.counting import hold_a_kmer
from dnaclass.runtime.arrays import Array, Flags, Floats, Ints, Rows, scrambled
from dnaclass.runtime.lazy import bundle
from dnaclass.settings import TrainOptions


@bundle
class Examples:
    records: Records  # sequences are ungapped
    labels: Ints
    keys: Ints  # equal for records that must share a fold
    places: Floats  # how far along its record a fragment starts, from 0 to 1; NaN if it is whole
    folds: Ints  # zeros until they are planned

    @classmethod
    def concatenate(cls, parts: Sequence["Examples"]) -> "Examples":
        columns = zip(*(part.arrays() for part in parts), strict=True)
        return cls(Records.concatenate([p.records for p in parts]), *map(np.concatenate, columns))

    def arrays(self) -> list[Array]:
        return [self.labels, self.keys, self.places, self.folds]

    def chance_folds(self, count: int) -> Ints:
        """Unplanned folds, for choices within a fit. Fragments go by stretches of their record."""
        stretches = np.nan_to_num(self.places * 5 * count).astype(np.int64)
        return scrambled(self.keys + stretches) % count

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Rows) -> "Examples":
        return Examples(self.records[rows], *(array[rows] for array in self.arrays()))


SHORTEST_FRAGMENT = 1_000
_LONGEST_WHOLE = 100_000
_LONGEST_WHOLE_FOR_AUTO = 10_000
_STEEPNESS = 6
_BASES_AT_ONCE = 4_000_000


@bundle
class View:
    """Examples to hold out, as they are or cut to one length."""

    examples: Examples
    length: int  # the usual one


def fragment_length(longest: int, records: Ints, options: TrainOptions) -> int | None:
    """None if nothing is cut. `records` is the number in each class.

    As the longest record grows past a limit, pieces shorten smoothly from that limit to 1,000
    bases, so one more base never changes much. Classes of one record have only its pieces.
    """
    if options.fragment:
        return options.fragment if longest > options.fragment else None
    limit = _LONGEST_WHOLE_FOR_AUTO if options.auto else _LONGEST_WHOLE
    length = max(SHORTEST_FRAGMENT, int(float(f"{limit * (limit / longest) ** _STEEPNESS:.2g}")))
    if 2 * np.count_nonzero(records == 1) > len(records):
        length = SHORTEST_FRAGMENT
    return length if longest >= 2 * length else None


def is_cut(lengths: Ints, length: int, options: TrainOptions) -> Flags:
    return lengths > length if options.fragment else lengths >= 2 * length


def fragments(
    whole: Examples, length: int, options: TrainOptions
) -> Iterator[tuple[Ints, Examples]]:
    """The examples, with long records in fragments, and the row that each came from."""
    lengths = whole.records.lengths
    is_long = is_cut(lengths, length, options)
    if not is_long.any():
        yield np.arange(len(whole)), whole
        return
    sizes = np.where(is_long, length, lengths)
    for rows, starts, ends in windows(lengths, sizes, sizes, max(1, _BASES_AT_ONCE // length)):
        examples = whole[rows]
        examples.records = whole.records.fragments(rows, starts, ends)
        examples.places = np.where(is_long[rows], starts / lengths[rows], np.nan)
        # A short last fragment would keep the fragments from having one length.
        kept = hold_a_kmer(examples.records.letters, max(options.ks, default=1))
        if (kept := kept & (ends - starts == sizes[rows])).any():
            yield rows[kept], examples[kept]


def with_errors(sequences: Texts, rates: Floats, rng: "np.random.Generator") -> Texts:
    """Simulated reads: copies of ungapped sequences, each with this share of its bases replaced."""
    reads = Texts.back_to_back(sequences.joined().copy(), sequences.sizes)
    counts = rng.binomial(reads.sizes, rates)
    places = rng.integers(reads.starts.repeat(counts), reads.ends.repeat(counts))
    others = (KIND[reads.data[places]] + rng.integers(1, 4, len(places))) % 4
    reads.data[places] = as_array(b"ACGT")[others]
    return reads


DEFAULT_FOLDS = 5
_MOST_UNITS_DEALT = 100_000  # the rest fall into folds by their keys, so memory stays flat
_LEAST_DEALT_PER_CLASS = 20
_ANY_KEY = np.iinfo(np.int64).max
_SMALL_SET = 200
SMALL_SET_WITH_WORDS = 50  # each of their folds is a refit


class GroupIndex:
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

    def rename(self, renamed: Callable[[Ints], Ints]) -> None:
        self._parts = [np.vstack([renamed(part[0]), part[1:]]) for part in self._parts]

    def conflicts(self) -> int:
        """How many keys have more than one class."""
        keys, labels, _ = self._distinct()
        pairs = np.sort(keys[np.r_[True, (np.diff(keys) != 0) | (np.diff(labels) != 0)]])
        return len(set(pairs[1:][np.diff(pairs) == 0].tolist()))

    def ranks(self, class_order: Ints, seed: int) -> tuple[Ints, Ints]:
        """The sorted keys, and the turn in which each one's unit is dealt."""
        all_keys, labels, groups = self._distinct()
        keys, units = np.unique(all_keys, return_inverse=True)
        edges = units[groups >= 0], len(keys) + groups[groups >= 0]
        joined = components(len(keys) + groups.max() + 1, *edges)[: len(keys)]
        unit_of_key = np.unique(joined, return_inverse=True)[1]
        _, firsts = np.unique(unit_of_key[units], return_index=True)
        order = np.lexsort([scrambled(all_keys[firsts], seed), class_order[labels[firsts]]])
        return keys, np.argsort(order)[unit_of_key]


def components(count: int, one: Ints, other: Ints) -> Ints:
    """For each of `count` nodes, the first that these edges join it to, even through others."""
    firsts = np.arange(count)
    while ((ours := firsts[one]) != (theirs := firsts[other])).any():
        np.minimum.at(firsts, np.maximum(ours, theirs), np.minimum(ours, theirs))
        while (firsts != firsts[firsts]).any():
            firsts = firsts[firsts]
    return firsts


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
        cls,
        group_index: GroupIndex,
        class_order: Ints,
        in_blocks: Flags,
        options: TrainOptions,
        words: bool,
    ) -> "FoldPlan":
        keys, ranks = group_index.ranks(class_order, options.seed)
        units, has_blocks = int(ranks.max()) + 1, bool(in_blocks.any())
        if options.folds == "loo" and has_blocks:
            raise DnaclassError("--folds loo needs more records in each class. Give a number.")
        is_small = units <= (SMALL_SET_WITH_WORDS if words else _SMALL_SET) and not has_blocks
        is_small = is_small and group_index.is_complete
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
