"""The Bayes rule on k-mers: a table of log odds, learnt from counts that stream.

With m of a class's n records holding a word, and p of all records, the word's weight is
log(s + (m / n) / (SMOOTHING p)): its chance in the class, smoothed toward p as in the RDP
classifier (Wang et al. 2007), over its chance in a large class that never showed it. s is 1 for a
large class and more for a small one, which has shown less of its variety.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dnaclass.errors import DnaclassError, TooLargeError
from dnaclass.io.records import Records
from dnaclass.kmers.blocks import Block, Blocks
from dnaclass.kmers.contributions import KmerRule
from dnaclass.kmers.counting import (
    add_holders,
    add_occurrences,
    canonical,
    hold_a_kmer,
    occurrences,
    reverse_complements,
    rows_of_kmers,
)
from dnaclass.kmers.weights import WeightTable, folded_kmers
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.examples import Examples
from dnaclass.learning.facts import SHOWN_FEATURES, FitSummary
from dnaclass.learning.scorer import Candidate, Learner, Scorer, strands_of
from dnaclass.runtime.arrays import Array, Floats, Ints, row_slices
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import lazy
from dnaclass.runtime.process import require_memory

SMOOTHING = 0.01
WEIGHT_UNIT = 1 / 256
_LARGE_CLASS = 16


def kmer_weights(holders: Ints, sizes: Ints, by_share: bool) -> Floats:
    """(words, classes) -> the same. Without `by_share`, one holder counts as much as all."""
    in_all = holders.sum(axis=1, dtype=np.float32, keepdims=True)
    records = np.maximum(sizes, 1).astype(np.float32)
    chances: Array = holders.astype(np.float32) if by_share else (holders > 0).astype(np.float32)
    if by_share:
        chances /= records
    chances /= SMOOTHING * (in_all + 0.5) / float(sizes.sum() + 1)
    chances += np.sqrt(np.maximum(1, _LARGE_CLASS / records))
    chances[in_all[:, 0] == 0] = 1  # a word that no record holds says nothing
    np.log(chances, out=chances)
    return chances


def prior_costs(priors: Floats, k: int) -> Floats:
    """Overlapping words repeat their evidence, so a prior that counted once would be drowned.

    A base is in k words, and a changed one both costs a class k words and may give a rival k.
    """
    with np.errstate(divide="ignore"):
        return -2 * k * np.log(priors)


def log_odds(counts: Array) -> Floats:
    """Each word's log frequency in each class, less its mean over them. Counts are positive."""
    logs = np.log(counts / counts.sum(axis=0))
    return (logs - logs.mean(axis=1, keepdims=True)).astype(np.float32)  # type: ignore[no-any-return]


@kernel
def _costs_per_word(sums: Floats, offsets: Floats, costs: Floats) -> int:
    """From each record's sums of weights, followed by its number of words. NaN with no words."""
    classes = len(offsets)
    for row in range(len(sums)):
        least = math.inf
        for label in range(classes):
            costs[row, label] = offsets[label] - WEIGHT_UNIT * sums[row, label]
            least = min(least, costs[row, label])
        per_kmer = 1 / sums[row, classes] if sums[row, classes] else math.nan
        for label in range(classes):
            costs[row, label] = (costs[row, label] - least) * per_kmer
    return 0


DEFAULT_K = 8
MAX_WORDS_BY_CLASSES = 100_000_000
_BYTES_PER_CELL = 8  # the counts, the table on all records and a fold's
# Backing off adds the log odds of the shorter words at a word's centre, with these weights. The
# 4-mers' is negative, as overlapping 8-mers count base composition too often.
_BACK_OFF = {8: 16.0, 4: -22.0}
_EXPECTED_COUNT = 8  # what the average 8-mer gets on top of its count


@dataclass
class BayesRecipe:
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
class BayesScorer(Scorer, tag="bayes", keys="k strand vocabulary weights offsets"):
    """Its cost is minus the log posterior per word, less the least."""

    k: int
    strand: str = field()  # not the base class's default
    vocabulary: Ints  # the word in each row of `weights`
    weights: Ints  # (words + 1, classes)
    offsets: Floats  # the costs of the priors

    def __post_init__(self) -> None:
        self.width = len(self.offsets)

    def __str__(self) -> str:
        return str(BayesRecipe(self.k, self.strand))

    @lazy
    def _table(self) -> WeightTable:
        if self.weights.shape[1] != len(self.offsets):
            raise ValueError("the weights do not match the classes")
        is_both = self.strand == "both"
        return WeightTable.of_vocabulary(self.k, is_both, self.vocabulary, self.weights)

    def tally(self, records: Records) -> Floats:
        return self._table.sums(records.letters)

    def costs_of(self, tally: Floats) -> Floats:
        costs = np.empty((len(tally), len(self.offsets)))
        _costs_per_word(tally, self.offsets, costs)
        return costs

    def kmer_rules(self) -> list[KmerRule]:
        blocks = Blocks([Block("1" * self.k)], self.strand)
        return [KmerRule(blocks, self._rows, self.weights, WEIGHT_UNIT, False)]

    @lazy
    def _rows(self) -> Ints:
        return rows_of_kmers(self.vocabulary, self.k, self.strand == "both")


class BayesLearner(Learner):
    can_fit_in_parallel = False  # it would double the memory
    gives_posteriors = True

    def __init__(self, recipe: BayesRecipe, data: TrainingSet) -> None:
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
            return folded_kmers(k) if is_folded else np.arange(4**k, dtype=np.int32)
        seen = np.zeros((4**k + 1, 1), np.int32)
        for batch in self._batches:
            add_occurrences(batch.records.letters, np.zeros_like(batch.labels), k, seen)
        kmers = np.flatnonzero(seen[:-1]).astype(np.int32)
        return kmers if self._recipe.strand == "forward" else np.unique(canonical(kmers, k))

    @lazy
    def _rows(self) -> Ints:
        return rows_of_kmers(self._vocabulary, self._recipe.k, self._recipe.strand == "both")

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

    def fit(self, without: int | None) -> dict[str, Scorer]:
        holders, sizes = self._count(without)
        recipe, shorter = self._recipe, self._shorter_odds(without)
        table = np.zeros((len(holders) + 1, len(sizes)), np.int16)
        for rows in row_slices(*holders.shape):
            weights = kmer_weights(holders[rows], sizes, recipe.by_share)
            for k, odds in shorter.items():
                for shift in ((recipe.k - k) // 2, (recipe.k - k + 1) // 2):
                    weights += odds.take(self._vocabulary[rows] >> 2 * shift & 4**k - 1, axis=0)
            table[rows] = np.rint(weights / WEIGHT_UNIT).clip(-32767, 32767)
        offsets = np.where(sizes > 0, prior_costs(self._priors, recipe.k), np.inf)
        return {"bayes": BayesScorer(recipe.k, recipe.strand, self._vocabulary, table, offsets)}

    def summary(self) -> FitSummary:
        holders, sizes = self._count(None)
        # Of "the record holds the word": the share of its variance that lies between classes.
        separation = np.empty(len(holders))
        for rows in row_slices(*holders.shape):
            counts = holders[rows].astype(np.float64)
            overall = counts @ np.ones(len(sizes)) / sizes.sum()
            between = counts**2 @ (1 / sizes) / sizes.sum() - overall**2
            separation[rows] = between / np.maximum(overall * (1 - overall), 1e-9)
        top = np.argsort(-separation, kind="stable")[:SHOWN_FEATURES]
        names = Blocks([Block("1" * self._recipe.k)], "forward").names(self._vocabulary[top])
        return FitSummary.of_kmers(names.strings(), separation[top], (holders[top] / sizes).T)


def _candidate(recipe: BayesRecipe, price: float = 0.0) -> Candidate:
    return Candidate("bayes", str(recipe), lambda data: [BayesLearner(recipe, data)], price)


def check_size(method: str, data: TrainingSet) -> None:
    """Its size is known only once the k-mers have been seen, and is checked then."""
    if not data.has_sequences:
        raise DnaclassError("bayes needs sequences, and the input is a table.")


def named(methods: list[str], data: TrainingSet) -> list[Candidate]:
    k = max(data.options.ks, default=DEFAULT_K)
    return [_candidate(BayesRecipe(k, s), price) for s, price in strands_of(data.options)]


def candidates(data: TrainingSet) -> list[Candidate]:
    if hold_a_kmer(data.sample.records.letters, 11).mean() <= 0.99:
        return []
    strand = data.options.strand or "both"
    recipes = [BayesRecipe(k, strand, by_share) for k in (8, 11) for by_share in (True, False)]
    return [_candidate(each) for each in [*recipes, BayesRecipe(11, strand, backs_off=True)]]
