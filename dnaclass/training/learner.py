"""What every family of methods offers to cross-validation."""

from dataclasses import dataclass

import numpy as np

from dnaclass.classifiers import Scorer
from dnaclass.families.anatomy import Anatomy
from dnaclass.features.records import Records
from dnaclass.numerics.confidence import POSTERIOR
from dnaclass.runtime.arrays import Floats, Ints, row_slices

SHOWN_FEATURES = 20  # of the sparse ones, in a model's anatomy


@dataclass
class View:
    """Some records of the sample, whole or cropped to one length."""

    rows: Ints
    records: Records
    length: float


@dataclass
class Fitted:
    scorers: dict[str, Scorer]
    anatomy: Anatomy
    notes: list[str]


class Learner:
    methods: list[str]
    can_fit_in_parallel = True
    special_lengths: tuple[int, int] | None = None  # the least and most that a specialist scores

    def fit_without(self, fold: int) -> dict[str, Scorer]:
        """A scorer for each method, from the records of the other folds."""
        raise NotImplementedError

    def fit_all(self) -> Fitted:
        raise NotImplementedError

    def leave_one_out(self, method: str, view: View) -> Floats | None:
        """Held-out costs without refitting, if there is a shortcut. NaN rows need a refit."""
        return None


def costs_in_slices(scorer: Scorer, records: Records) -> Floats:
    slices = row_slices(len(records), scorer.width) or [slice(0)]
    return np.concatenate([scorer.costs(records[rows]) for rows in slices])


def calls_of(costs: Floats) -> Ints:
    """The nearest classes; negative for a tie or no data."""
    decision = POSTERIOR.decide(costs, np.ones(len(costs), np.int64))
    return np.where(decision.tied, -1, decision.nearest)
