"""The Bayes rule on words, learnt from counts that stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.families.anatomy import SHOWN_FEATURES, Anatomy
from dnaclass.families.interface import Candidate, Family, Learner, Scorer, TrainingSet, strands_of
from dnaclass.features.blocks import Block, Blocks
from dnaclass.features.examples import Examples
from dnaclass.features.records import Records
from dnaclass.features.vocabulary import (
    add_holders,
    add_occurrences,
    canonical,
    occurrences,
    rows_of_words,
)
from dnaclass.features.weights import WeightTable, folded_words
from dnaclass.features.word_shares import WordRule
from dnaclass.features.words import hold_a_word, reverse_complements, word_name
from dnaclass.numerics.word_odds import (
    WEIGHT_UNIT,
    costs_per_word,
    in_units,
    log_odds,
    prior_costs,
    word_weights,
)
from dnaclass.runtime.arrays import Floats, Ints, row_slices
from dnaclass.runtime.lazy import lazy
from dnaclass.runtime.resources import require_memory

DEFAULT_K = 8
MAX_WORDS_BY_CLASSES = 100_000_000
_BYTES_PER_CELL = 8  # the counts, the table on all records and a fold's
# Backing off adds the log odds of the shorter words at a word's centre, with these weights. The
# 4-mers' is negative, as overlapping 8-mers count base composition too often.
_BACK_OFF = {8: 16.0, 4: -22.0}
_EXPECTED_COUNT = 8  # what the average 8-mer gets on top of its count


@dataclass
class WordRecipe:
    k: int
    strand: str
    by_share: bool = True
    backs_off: bool = False  # lets unseen words speak, so the table holds every word; for odd k

    def __str__(self) -> str:
        traits = ["seen or not"] * (not self.by_share) + ["backing off"] * self.backs_off
        strands = "both strands" if self.strand == "both" else "forward strand"
        return ", ".join([f"{self.k}-mer words", *traits, strands])


def back_off_odds(counts: Ints) -> dict[int, Floats]:
    """From the counts of 8-mers, the weighted log odds of 8-mers and of 4-mers.

    8-mers are smoothed toward what their class's 4-mers lead one to expect. Otherwise scarce ones
    would lose the composition that the 4-mers then take away again.
    """
    classes = counts.shape[1]
    fours = counts.reshape(4**4, -1, classes).sum(axis=1) + 1
    last_base = fours.reshape(-1, 4, classes) / fours.reshape(-1, 4, classes).sum(1, keepdims=True)
    expected = fours / fours.sum(axis=0)
    while len(expected) < len(counts):
        expected = (expected.reshape(-1, 4**3, 1, classes) * last_base).reshape(-1, classes)
    eights = counts + _EXPECTED_COUNT * len(counts) * expected
    return {k: _BACK_OFF[k] * log_odds(each) for k, each in ((8, eights), (4, fours))}


def outside(batches: Iterable[Examples], fold: int | None) -> Iterator[Examples]:
    return (batch[batch.folds != fold] for batch in batches)


@dataclass
class WordScorer(Scorer, tag="bayes", keys="k strand vocabulary weights offsets"):
    """Its cost is minus the log posterior per word, less the least."""

    k: int
    strand: str = field()  # not the base class's default
    vocabulary: Ints  # the word in each row of `weights`
    weights: Ints  # (words + 1, classes)
    offsets: Floats  # the costs of the priors

    def __post_init__(self) -> None:
        self.width = len(self.offsets)

    def __str__(self) -> str:
        return str(WordRecipe(self.k, self.strand))

    @lazy
    def _table(self) -> WeightTable:
        if self.weights.shape[1] != len(self.offsets):
            raise ValueError("the weights do not match the classes")
        is_both = self.strand == "both"
        return WeightTable.of_vocabulary(self.k, is_both, self.vocabulary, self.weights)

    def tally(self, records: Records) -> Floats:
        return self._table.sums(records.letters)

    def costs_of(self, tally: Floats) -> Floats:
        return costs_per_word(tally, self.offsets)

    @lazy
    def _word_rule(self) -> WordRule:
        rows = rows_of_words(self.vocabulary, self.k, self.strand == "both")
        return WordRule(
            Blocks([Block("1" * self.k)], self.strand), rows, self.weights, WEIGHT_UNIT, False
        )

    def word_rules(self) -> list[WordRule]:
        return [self._word_rule]


class WordLearner(Learner):
    can_fit_in_parallel = False  # it would double the memory
    gives_posteriors = True

    def __init__(self, recipe: WordRecipe, data: TrainingSet) -> None:
        self.methods, priors = ["bayes"], data.priors
        self._recipe, self._batches, self._priors = recipe, data, priors
        self._vocabulary = self._find_vocabulary()
        if len(self._vocabulary) * len(priors) > MAX_WORDS_BY_CLASSES:
            raise TooLargeError(
                f"{len(self._vocabulary):,} words and {len(priors):,} classes pass the limit of "
                f"{MAX_WORDS_BY_CLASSES:,} cells for bayes. Use a smaller -k."
            )
        size = _BYTES_PER_CELL * len(self._vocabulary) * len(priors)
        require_memory(size, f"bayes on {recipe}", "Use a smaller -k, or --auto.")

    def _find_vocabulary(self) -> Ints:
        k = self._recipe.k
        if self._recipe.backs_off:
            is_folded = self._recipe.strand == "both"
            return folded_words(k) if is_folded else np.arange(4**k, dtype=np.int32)
        seen = np.zeros((4**k + 1, 1), np.int32)
        for batch in self._batches:
            add_occurrences(batch.records.letters, np.zeros_like(batch.labels), k, seen)
        words = np.flatnonzero(seen[:-1]).astype(np.int32)
        if self._recipe.strand == "forward":
            return words
        seen[:] = 0
        seen[canonical(words, k)] = 1
        return np.flatnonzero(seen).astype(np.int32)

    @lazy
    def _rows(self) -> Ints:
        return rows_of_words(self._vocabulary, self._recipe.k, self._recipe.strand == "both")

    def _count(self, without: int | None) -> tuple[Ints, Ints]:
        """How many records of each class hold each word, and the classes' sizes."""
        classes = len(self._priors)
        holders = np.zeros((len(self._vocabulary) + 1, classes), np.int32)
        sizes = np.zeros(classes, np.int64)
        for batch in outside(self._batches, without):
            add_holders(batch.records.letters, batch.labels, self._recipe.k, self._rows, holders)
            sizes += np.bincount(batch.labels, minlength=classes)
        return holders[:-1], sizes

    def _shorter_odds(self, without: int | None) -> dict[int, Floats]:
        if not self._recipe.backs_off:
            return {}
        counts = occurrences(outside(self._batches, without), 8, len(self._priors))
        if self._recipe.strand == "both":
            counts = counts + counts[reverse_complements(np.arange(4**8), 8)]
        return {k: odds / 2 for k, odds in back_off_odds(counts).items()}  # each has two centres

    def _scorer(self, holders: Ints, sizes: Ints, without: int | None) -> WordScorer:
        recipe, shorter = self._recipe, self._shorter_odds(without)
        table = np.zeros((len(holders) + 1, len(sizes)), np.int16)
        for rows in row_slices(*holders.shape):
            weights = word_weights(holders[rows], sizes, recipe.by_share)
            for k, odds in shorter.items():
                for shift in ((recipe.k - k) // 2, (recipe.k - k + 1) // 2):
                    weights += odds.take(self._vocabulary[rows] >> 2 * shift & 4**k - 1, axis=0)
            table[rows] = in_units(weights)
        offsets = np.where(sizes > 0, prior_costs(self._priors, recipe.k), np.inf)
        return WordScorer(recipe.k, recipe.strand, self._vocabulary, table, offsets)

    def fit(self, without: int | None) -> dict[str, Scorer]:
        return {"bayes": self._scorer(*self._count(without), without)}

    def anatomy(self) -> Anatomy:
        holders, sizes = self._count(None)
        # Of "the record holds the word": the share of its variance that lies between classes.
        separation = np.empty(len(holders))
        for rows in row_slices(*holders.shape):
            counts = holders[rows].astype(np.float64)
            overall = counts @ np.ones(len(sizes)) / sizes.sum()
            between = counts**2 @ (1 / sizes) / sizes.sum() - overall**2
            separation[rows] = between / np.maximum(overall * (1 - overall), 1e-9)
        top = np.argsort(-separation, kind="stable")[:SHOWN_FEATURES]
        names = [word_name(word, self._recipe.k) for word in self._vocabulary[top]]
        return Anatomy.of_words(names, separation[top], (holders[top] / sizes).T)


def _candidate(recipe: WordRecipe, price: float = 0.0) -> Candidate:
    return Candidate("bayes", str(recipe), lambda data: [WordLearner(recipe, data)], price)


class _Bayes(Family):
    def named(self, methods: list[str], data: TrainingSet) -> list[Candidate]:
        if not data.has_sequences:
            raise DnaclassError("bayes needs sequences, and the input is a table.")
        k = max(data.options.ks, default=DEFAULT_K)
        return [_candidate(WordRecipe(k, s), price) for s, price in strands_of(data.options)]

    def candidates(self, data: TrainingSet) -> list[Candidate]:
        if hold_a_word(data.sample.records.letters, 11).mean() <= 0.99:
            return []
        strand = data.options.strand or "both"
        recipes = [WordRecipe(k, strand, by_share) for k in (8, 11) for by_share in (True, False)]
        return [_candidate(each) for each in [*recipes, WordRecipe(11, strand, backs_off=True)]]


FAMILY = _Bayes()
