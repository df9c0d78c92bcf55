"""Fit the outlier test for sequences."""

from collections.abc import Sequence

import numpy as np

from dnaclass.families.interface import HeldOut, TrainingSet
from dnaclass.features.typicality import STATISTICS, MarkovChains
from dnaclass.features.vocabulary import occurrences
from dnaclass.model.fitted import OutlierTest
from dnaclass.numerics.limits import Limits
from dnaclass.runtime.arrays import groups_of

_MOST_PARTS = 10  # leave-one-out has too many folds to make chains for each


def fit_outlier_test(data: TrainingSet, held_out: Sequence[HeldOut], rate: float) -> OutlierTest:
    """Limits come from held-out records, each against the chain of its held-out nearest class."""
    classes, parts = len(data.classes), min(data.fold_count, _MOST_PARTS)
    k = MarkovChains.word_length(classes)
    counts = occurrences(data, k, classes)
    statistics = [np.full((len(held.calls), STATISTICS), np.nan) for held in held_out]
    for part, _ in groups_of(held_out[-1].view.examples.folds % parts):
        inside = occurrences((batch[batch.folds % parts == part] for batch in data), k, classes)
        chains = MarkovChains.from_counts((counts - inside).T, k)
        for held, out in zip(held_out, statistics, strict=True):
            examples = held.view.examples
            rows = (examples.folds % parts == part) & held.judgeable & (held.calls >= 0)
            out[rows] = chains.statistics(examples.records[rows].letters, held.calls[rows])
    limits = Limits.at_rate(rate, [held.view.length for held in held_out], statistics)
    return OutlierTest(MarkovChains.from_counts(counts.T, k), limits)
