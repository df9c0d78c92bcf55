"""The Bayes rule on words, as a table of log odds for each word and class.

With m of a class's n records holding a word, and p of all records, the word's weight is
log(s + (m / n) / (SMOOTHING p)): its chance in the class, smoothed toward p as in the RDP
classifier (Wang et al. 2007), over its chance in a large class that never showed it. s is 1 for a
large class and more for a small one, which has shown less of its variety.
"""

import math

import numpy as np

from dnaclass.runtime.arrays import Array, Floats, Ints
from dnaclass.runtime.kernel import kernel

SMOOTHING = 0.01
WEIGHT_UNIT = 1 / 256
_LARGE_CLASS = 16


def word_weights(holders: Ints, sizes: Ints, by_share: bool) -> Floats:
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


def in_units(weights: Floats) -> Ints:
    return np.rint(weights / WEIGHT_UNIT).clip(-32767, 32767).astype(np.int16)  # type: ignore[no-any-return]


def costs_per_word(sums: Floats, offsets: Floats) -> Floats:
    """From each record's sums of weights, followed by its number of words. NaN with no words."""
    costs = np.empty((len(sums), len(offsets)))
    _costs_per_word(sums, offsets, costs)
    return costs


@kernel
def _costs_per_word(sums: Floats, offsets: Floats, costs: Floats) -> int:
    classes = len(offsets)
    for row in range(len(sums)):
        least = math.inf
        for label in range(classes):
            costs[row, label] = offsets[label] - WEIGHT_UNIT * sums[row, label]
            least = min(least, costs[row, label])
        per_word = 1 / sums[row, classes] if sums[row, classes] else math.nan
        for label in range(classes):
            costs[row, label] = (costs[row, label] - least) * per_word
    return 0
