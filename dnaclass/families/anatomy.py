"""What a fit can show of how its classes differ."""

import numpy as np

from dnaclass.formats.stored import Stored
from dnaclass.numerics.rules import LinearMap
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.bundles import bundle

SHOWN_FEATURES = 20  # of the sparse ones


@bundle
class Spread(Stored, tag="spread", keys="columns solved_means whitening means within by_class"):
    """What the textbook's formulas and tests are worked out from. None stands for too large."""

    columns: Ints  # the features that the covariances cover
    solved_means: Floats  # (classes, features): S^-1 m, for the pooled S that the rules use
    whitening: LinearMap | None  # of that S
    # Over `columns`, the ordinary means and sums of squares and products, whatever the estimator.
    means: Floats
    within: Floats | None
    by_class: Floats | None


@bundle
class Anatomy(
    Stored,
    tag="anatomy",
    keys="features separation means coefficients trace selected wilks_lambda shrinkage spread",
):
    """How the classes differ: by every dense feature, or by the most telling sparse ones."""

    features: list[str]
    separation: Floats  # for each feature: the share of its variance that lies between classes
    means: Floats  # (classes, features)
    coefficients: Floats  # (features, canonical variates)
    proportion_of_trace: Floats
    selected: list[str]  # by --select, in order of entry
    wilks_lambda: list[float]
    shrinkage: dict[str, float]
    spread: Spread | None = None  # only from the rules of means and covariances, since format 2

    @classmethod
    def of_words(cls, names: list[str], separation: Floats, means: Floats) -> "Anatomy":
        return cls(names, separation, means, np.empty((len(names), 0)), np.empty(0), [], [], {})
