"""Fit the outlier test for sequences."""

from collections.abc import Sequence

import numpy as np

from dnaclass.features.examples import Examples
from dnaclass.features.typicality import STATISTICS, MarkovChains
from dnaclass.model.fitted import OutlierTest
from dnaclass.numerics.limits import Limits
from dnaclass.runtime.arrays import Floats, Ints, groups_of
from dnaclass.training.intake import TrainingSet
from dnaclass.training.learner import View
from dnaclass.training.validation import judgeable
from dnaclass.training.words import occurrences


def fit_outlier_test(
    data: TrainingSet, sample: Examples, views: Sequence[View], costs: Sequence[Floats], rate: float
) -> OutlierTest:
    """Limits come from held-out records, each against the chain of its held-out nearest class."""
    classes = len(data.classes)
    k = MarkovChains.word_length(classes)
    counts = occurrences(data, k, classes)
    statistics = [np.full((len(view.rows), STATISTICS), np.nan) for view in views]
    # Leave-one-out has too many folds to make chains for each, so several go together.
    parts = min(data.plan.count, 10)
    for part, _ in groups_of(sample.folds[views[-1].rows] % parts):
        held_out = occurrences((batch[batch.folds % parts == part] for batch in data), k, classes)
        chains = MarkovChains.from_counts((counts - held_out).T, k)
        for view, found, out in zip(views, costs, statistics, strict=True):
            labels: Ints = sample.labels[view.rows]
            rows = (sample.folds[view.rows] % parts == part) & judgeable(found, labels)
            out[rows] = chains.statistics(view.records[rows].letters, found[rows].argmin(axis=1))
    limits = Limits.at_rate(rate, [view.length for view in views], statistics)
    return OutlierTest(MarkovChains.from_counts(counts.T, k), limits)
