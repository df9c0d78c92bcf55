"""Scores of a classifier's calls, computed without the package under test."""

from typing import NamedTuple

import numpy as np


class Calls(NamedTuple):
    """One entry for each record. `called` is empty where the classifier gave no class."""

    truth: np.ndarray
    called: np.ndarray
    confidence: np.ndarray | None = None


def accuracy(calls: Calls) -> float:
    return float(np.mean(calls.truth == calls.called))


def mcc(calls: Calls) -> float:
    """Matthews' correlation for any number of classes; 0 where either side is constant."""
    classes, codes = np.unique(np.concatenate([calls.truth, calls.called]), return_inverse=True)
    true, called = (
        np.bincount(side, minlength=len(classes)) / len(side) for side in np.split(codes, 2)
    )
    spread = np.sqrt((1 - true @ true) * (1 - called @ called))
    return float((accuracy(calls) - true @ called) / spread) if spread else 0.0


def calibration_error(calls: Calls, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    bin_numbers = np.minimum((calls.confidence * bins).astype(int), bins - 1)
    gaps = np.bincount(bin_numbers, weights=calls.confidence - (calls.truth == calls.called))
    return float(np.abs(gaps).sum() / len(calls.truth))
