"""The outlier test: a sequence's fit to its class's Markov chain, against held-out records'."""

import math
from collections.abc import Sequence

import numpy as np

from dnaclass.io.records import Records
from dnaclass.io.stored import Stored
from dnaclass.io.texts import Texts
from dnaclass.kmers.counting import STRETCH, occurrences, read_kmers, reverse_complements
from dnaclass.learning.dataset import TrainingSet
from dnaclass.learning.held_out import HeldOut
from dnaclass.runtime.arrays import Bytes, Flags, Floats, Ints, groups_of, inlined, unsigned
from dnaclass.runtime.kernel import kernel
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.calibration import Limits

STATISTICS = 2
_LONGEST_WORD = 8
_MAX_CELLS = 1 << 23
_PRIOR_COUNT = 16
_UNIT = 1 / 1024
_COMPLEXITY_WEIGHT = 1.5
# Over the length, how far a record's own entropy falls short: half the 24 free parameters of its
# chain (Miller 1955). Records longer than any held out would else look more random than those.
_ENTROPY_BIAS = 12
_OTHER_STRAND = reverse_complements(np.arange(64), 3)
_N_LOG_N = np.arange(4096) * np.log(np.maximum(np.arange(4096), 1))


@bundle
class MarkovChains(Stored, tag="markov-chains", keys="k log_chances"):
    k: int  # the order plus one
    log_chances: Ints  # (classes, 4**k + 1): of a word's last base, given the others

    @classmethod
    def from_counts(cls, counts: Ints, k: int) -> "MarkovChains":
        """From word counts of shape (classes, 4**k). Both strands get the same chain.

        Each order is smoothed toward the one below, so scarce data gives a low-order chain.
        """
        twins, classes = reverse_complements(np.arange(4**k), k), len(counts)
        by_length = [(counts + counts[:, twins]).astype(np.float32)]
        for _ in range(k - 1):
            by_length.append(by_length[-1].reshape(classes, 4, -1).sum(axis=1))
        chances = np.full((classes, 1), 0.25, np.float32)
        for seen in reversed(by_length):
            smoothed = (seen + _PRIOR_COUNT * np.tile(chances, 4)).reshape(classes, -1, 4)
            chances = (smoothed / smoothed.sum(axis=2, keepdims=True)).reshape(classes, -1)
        forward = np.log(chances)
        table = np.zeros((len(counts), 4**k + 1), np.int16)
        table[:, :-1] = np.rint((forward + forward[:, twins]) / (2 * _UNIT)).clip(-32767)
        return cls(k, table)

    def statistics(self, sequences: Texts, classes: Ints) -> Floats:
        """Shape (records, STATISTICS); low is bad in both, and NaN where there is no word.

        The first is the log-likelihood per base under the class's chain, plus the entropy of the
        sequence's own 3-mers. The second subtracts that entropy, and so is low for random bases.
        """
        sums = np.empty((len(sequences), 2))
        _fit_and_entropy(
            sequences.data, sequences.starts, sequences.ends, classes, self.k, self.log_chances,
            np.empty(STRETCH, np.int32), np.empty(64, np.int64), sums,
        )  # fmt: skip
        fit, entropy = sums[:, 0] * _UNIT, sums[:, 1]
        return np.column_stack([fit + entropy, fit - _COMPLEXITY_WEIGHT * entropy])


@inlined
def _n_log_n(count: int) -> float:
    return _N_LOG_N[unsigned(count)] if count < len(_N_LOG_N) else count * math.log(count)


@kernel
def _fit_and_entropy(
    data: Bytes, starts: Ints, ends: Ints, classes: Ints, k: int, log_chances: Ints,
    kmers: Ints, triples: Ints, sums: Floats,
) -> int:  # fmt: skip
    for row in range(len(starts)):
        label = unsigned(max(classes[row], 0))
        for triple in range(64):
            triples[triple] = 0
        kmer, run, total, fit = 0, 0, 0, np.int64(0)
        for start in range(starts[row], ends[row], STRETCH):
            stop = min(start + STRETCH, ends[row])
            count, broken, kmer, run = read_kmers(data, start, stop, k, kmer, run, kmers)
            total += count - broken
            for index in range(count):
                fit += log_chances[label, unsigned(kmers[index])]
                # A word's first and last triples are its reverse complement's last and first.
                triples[unsigned(kmers[index] >> 2 * (k - 3) & 63)] += 1
                triples[unsigned(kmers[index] & 63)] += 1
            triples[0] -= 2 * broken
        entropy = 0.0
        for pair in range(0, 64, 4):
            followers = 0
            for triple in range(pair, pair + 4):
                count = triples[triple] + triples[_OTHER_STRAND[triple]]
                entropy -= _n_log_n(count)
                followers += count
            entropy += _n_log_n(followers)
        sums[row, 0] = fit / total if total else math.nan
        sums[row, 1] = entropy / (4 * total) if total else math.nan
    return 0


_MOST_PARTS = 10  # leave-one-out has too many folds to make chains for each


@bundle
class OutlierTest(Stored, tag="outlier-test", keys="chains limits"):
    chains: MarkovChains
    limits: Limits

    def sums(self, mates: Sequence[Records], nearest: Ints) -> Floats:
        """The statistics times a weight, then that weight: these add up over records."""
        sums = np.zeros((len(nearest), STATISTICS + 1))
        for mate in mates:
            statistics = self.chains.statistics(mate.letters, nearest)
            weights = (mate.lengths * ~np.isnan(statistics[:, 0]))[:, None]
            sums += np.hstack([np.nan_to_num(statistics) * weights, weights])
        return sums

    def refuse(self, sums: Floats, lengths: Ints) -> Flags:
        weights = np.where(sums[:, -1:] > 0, sums[:, -1:], np.nan)
        statistics, longest = sums[:, :-1] / weights, max(self.limits.lengths[-1], 1)
        beyond = 1 / longest - 1 / np.maximum(lengths, longest)
        statistics[:, 1] += _COMPLEXITY_WEIGHT * _ENTROPY_BIAS * beyond
        return self.limits.refuse(statistics, lengths)


def fit_outlier_test(data: TrainingSet, held_out: Sequence[HeldOut], rate: float) -> OutlierTest:
    """Limits come from held-out records, each against the chain of its held-out nearest class."""
    classes, parts = len(data.classes), min(data.fold_count, _MOST_PARTS)
    k = max(3, min(_LONGEST_WORD, int(math.log(_MAX_CELLS / classes, 4))))
    counts = occurrences(data, k, classes)
    statistics = [np.full((len(held.calls), STATISTICS), np.nan) for held in held_out]
    for part, _ in groups_of(held_out[-1].view.examples.folds % parts):
        inside = occurrences((batch[batch.folds % parts == part] for batch in data), k, classes)
        chains = MarkovChains.from_counts((counts - inside).T, k)
        for held, out in zip(held_out, statistics, strict=True):
            examples = held.view.examples
            rows = (examples.folds % parts == part) & held.is_scored & (held.calls >= 0)
            out[rows] = chains.statistics(examples.records[rows].letters, held.calls[rows])
    limits = Limits.at_rate(rate, [held.view.length for held in held_out], statistics)
    return OutlierTest(MarkovChains.from_counts(counts.T, k), limits)
