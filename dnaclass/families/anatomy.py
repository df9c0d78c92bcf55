"""What a fit can show of how its classes differ."""

from dataclasses import dataclass

import numpy as np

from dnaclass.formats.stored import Stored
from dnaclass.runtime.arrays import Floats

SHOWN_FEATURES = 20  # of the sparse ones


@dataclass
class Anatomy(
    Stored,
    tag="anatomy",
    keys="features separation means coefficients trace selected wilks_lambda shrinkage",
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

    @classmethod
    def of_words(cls, names: list[str], separation: Floats, means: Floats) -> "Anatomy":
        return cls(names, separation, means, np.empty((len(names), 0)), np.empty(0), [], [], {})
