"""The ROC and precision-recall curves of one class against the rest."""

from dataclasses import dataclass

import numpy as np

from dnaclass.runtime.arrays import Flags, Floats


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
