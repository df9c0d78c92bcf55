"""What a model remembers of its training."""

from dataclasses import dataclass

import numpy as np

from dnaclass.io.stored import Stored
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.lazy import bundle
from dnaclass.stats.rules import LinearMap


@dataclass
class Note(Stored, tag="note", keys="text is_warning"):
    """Something that training did or found. A warning is shown even with --quiet."""

    text: str
    is_warning: bool = False


@dataclass
class Result(
    Stored, tag="result", keys="records accuracy balanced_accuracy recall wrong wrong_ids interval"
):
    """How one method did on some labelled records."""

    records: int
    accuracy: float
    balanced_accuracy: float
    recall: Floats  # of each class; NaN for one that was not scored
    wrong: int
    wrong_ids: list[str]  # empty if there are many
    interval: list[float] | None  # of 95%, for the accuracy


@dataclass
class CandidateResult(
    Stored, tag="trial", keys="method features accuracy accuracy_on_reads records outcome"
):
    """A candidate that --auto tried."""

    method: str
    features: str
    accuracy: float | None
    accuracy_on_reads: float | None  # on short fragments
    records: int
    outcome: str


@dataclass
class Measure(Stored, tag="measure", keys="scope records accuracy interval"):
    """The held-out accuracy of the primary method in one bin of lengths, or at one rank."""

    scope: str
    records: int
    accuracy: float
    interval: list[float]  # of 95%


@bundle
class Validation(
    Stored, tag="validation", keys="scheme fitted held_out trials bands ranks is_simulated"
):
    scheme: str
    fitted: dict[str, Result]  # on the training records themselves
    scored: dict[str, Result]  # on held-out records, or else on simulated ones
    tried: list[CandidateResult]
    by_length: list[Measure]  # balanced, so that the classes weigh the same
    by_rank: list[Measure]
    is_simulated: bool

    @property
    def kind(self) -> str:
        return "simulated" if self.is_simulated else "held out"


@dataclass
class Provenance(
    Stored, tag="provenance", keys="version inputs labels options is_contest has_contest_numbers"
):
    version: str
    inputs: list[str]
    labels: str
    options: dict[str, str]  # those that differ from the defaults
    is_contest: bool
    has_contest_numbers: bool  # it was labelled by them, from the contest's own file


SHOWN_FEATURES = 20  # of the sparse ones


@bundle
class Scatters(Stored, tag="spread", keys="columns solved_means whitening means within by_class"):
    """What the textbook's formulas and tests are worked out from. None stands for too large."""

    columns: Ints  # the features that the covariances cover
    solved_means: Floats  # (classes, features): S^-1 m, for the pooled S that the rules use
    whitening: LinearMap | None  # of that S
    # Over `columns`, the ordinary means and sums of squares and products, whatever the estimator.
    means: Floats
    within: Floats | None
    by_class: Floats | None


@bundle
class FitSummary(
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
    scatters: Scatters | None = None  # only from the rules of means and covariances, since format 2

    @classmethod
    def of_kmers(cls, names: list[str], separation: Floats, means: Floats) -> "FitSummary":
        return cls(names, separation, means, np.empty((len(names), 0)), np.empty(0), [], [], {})
