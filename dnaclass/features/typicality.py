"""How typical a sequence is of a class: its fit to the class's Markov chain, against its own."""

import math

import numpy as np

from dnaclass.features.words import STRETCH, read_words, reverse_complements
from dnaclass.formats.stored import Stored
from dnaclass.formats.texts import Texts
from dnaclass.runtime.arrays import Bytes, Floats, Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.kernel import inlined, kernel, unsigned

STATISTICS = 2
_LONGEST_WORD = 8
_MAX_CELLS = 1 << 23
_PRIOR_COUNT = 16
_UNIT = 1 / 1024
_COMPLEXITY_WEIGHT = 1.5
_OTHER_STRAND = reverse_complements(np.arange(64), 3)
_N_LOG_N = np.arange(4096) * np.log(np.maximum(np.arange(4096), 1))


@bundle
class MarkovChains(Stored, tag="markov-chains", keys="k log_chances"):
    k: int  # the order plus one
    log_chances: Ints  # (classes, 4**k + 1): of a word's last base, given the others

    @staticmethod
    def word_length(classes: int) -> int:
        return max(3, min(_LONGEST_WORD, int(math.log(_MAX_CELLS / classes, 4))))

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
    words: Ints, triples: Ints, sums: Floats,
) -> int:  # fmt: skip
    for row in range(len(starts)):
        label = unsigned(max(classes[row], 0))
        for triple in range(64):
            triples[triple] = 0
        word, run, total, fit = 0, 0, 0, np.int64(0)
        for start in range(starts[row], ends[row], STRETCH):
            stop = min(start + STRETCH, ends[row])
            count, broken, word, run = read_words(data, start, stop, k, word, run, words)
            total += count - broken
            for index in range(count):
                fit += log_chances[label, unsigned(words[index])]
                # A word's first and last triples are its reverse complement's last and first.
                triples[unsigned(words[index] >> 2 * (k - 3) & 63)] += 1
                triples[unsigned(words[index] & 63)] += 1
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
