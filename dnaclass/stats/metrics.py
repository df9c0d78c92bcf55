"""Measures of agreement between true and predicted classes, and of how well scores rank them."""

import math
from dataclasses import dataclass

import numpy as np

from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.lazy import bundle

CONFIDENCE_BINS = 100
_CALIBRATION_BINS = 10


@bundle
class Agreement:
    """The margins and the diagonal of a confusion matrix, which is all that these measures need."""

    actual: Ints  # for each class: its records,
    predicted: Ints  # the records called so,
    right: Ints  # and those that are both

    @classmethod
    def between(cls, labels: Ints, calls: Ints, classes: int) -> "Agreement":
        """A negative call is no class, and wrong."""
        chosen = (labels, calls[calls >= 0], labels[labels == calls])
        return cls(*(np.bincount(codes, minlength=classes) for codes in chosen))

    @property
    def records(self) -> int:
        return int(self.actual.sum())

    @property
    def accuracy(self) -> float:
        return int(self.right.sum()) / self.records if self.records else math.nan

    @property
    def recall(self) -> Floats:
        return _ratio(self.right, self.actual)

    @property
    def precision(self) -> Floats:
        return _ratio(self.right, self.predicted)

    @property
    def balanced_accuracy(self) -> float:
        return float(np.nanmean(self.recall)) if self.records else math.nan

    @property
    def macro_f1(self) -> float:
        return float(np.nanmean(_ratio(2 * self.right, self.actual + self.predicted)))

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the largest class."""
        return int(self.actual.max()) / self.records

    @property
    def mcc(self) -> float:
        """Matthews' correlation, in Gorodkin's form for any number of classes."""
        actual, predicted = self.actual / self.records, self.predicted / self.records
        uncalled = 1 - predicted.sum()
        spread = (1 - actual @ actual) * (1 - predicted @ predicted - uncalled**2)
        return float((self.accuracy - actual @ predicted) / spread**0.5) if spread > 1e-15 else 0.0

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return wilson_interval(self.accuracy, self.records)


def wilson_interval(share: float, records: float) -> tuple[float, float]:
    """Wilson's 95% score interval."""
    pull = 1.959964**2 / records
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def confidence_bins(confidence: Floats, is_right: Flags) -> Floats:
    """For each bin of confidence: its records, those right, and the sum of their confidence."""
    bins = np.minimum(confidence * CONFIDENCE_BINS, CONFIDENCE_BINS - 1).astype(np.int64)
    return np.array(
        [np.bincount(bins, w, CONFIDENCE_BINS) for w in (None, is_right, confidence)], float
    )


def calibration_error(by_confidence: Floats) -> float:
    """The mean gap between confidence and accuracy, over ten bins of confidence."""
    records, right, claimed = by_confidence.reshape(3, _CALIBRATION_BINS, -1).sum(axis=2)
    return float(np.abs(right - claimed).sum() / max(1, records.sum()))


def _ratio(part: Ints, whole: Ints) -> Floats:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


@dataclass
class Curve:
    """A point for each distinct score, from the highest down."""

    false_positive_rate: Floats
    recall: Floats
    precision: Floats

    @classmethod
    def of(cls, scores: Floats, is_member: Flags) -> "Curve":
        """There must be members and others."""
        order = np.argsort(-scores)
        ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        right = np.cumsum(is_member[order])[ends]
        wrong = ends + 1 - right
        return cls(wrong / wrong[-1], right / right[-1], right / (ends + 1))

    @property
    def auroc(self) -> float:
        return float(np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_positive_rate]))

    @property
    def auprc(self) -> float:
        """Average precision: steps, since a straight line between points would flatter."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)
