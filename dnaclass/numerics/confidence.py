"""From costs to the nearest class and the probability that it is right."""

import math

import numpy as np

from dnaclass.formats.stored import Stored
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.bundles import bundle
from dnaclass.runtime.kernel import heavy_kernel, inlined, unsigned

NO_CLASS = -1
_TIE = 1e-9  # costs that differ by less than this share are equal within rounding
_ZERO_COST = 1e-26
_NEGLIGIBLE = 30.0  # exp(-30) changes no printed digit
_STEPS = 32
_DECAYS = np.exp(-np.arange(_NEGLIGIBLE * _STEPS + 1) / _STEPS)
_RIVALS = 32  # the classes beyond these do not matter when fitting


@bundle
class Decision:
    nearest: Ints  # NO_CLASS where the costs are NaN
    confidence: Floats
    tied: Flags


@bundle
class Softmax(Stored, tag="softmax", keys="lengths sharpness doubt"):
    """Probabilities are (1 - doubt) softmax(-sharpness x cost) + doubt / classes.

    Sharpness, the inverse of a temperature, is interpolated between record lengths.
    """

    lengths: list[float]
    sharpness: list[float]
    doubt: float

    def at(self, lengths: Ints) -> Floats:
        if not self.lengths:
            return np.full(len(lengths), self.sharpness[0])
        known = np.where(lengths > 0, lengths, self.lengths[-1])
        return np.interp(known, [0, *self.lengths], [0, *self.sharpness])

    def decide(self, costs: Floats, lengths: Ints) -> Decision:
        count, classes = costs.shape
        decision = Decision(np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_))
        _decide(costs, self.at(lengths), decision.nearest, decision.confidence, decision.tied)
        decision.confidence = self._doubted(decision.confidence, classes)
        return decision

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        odds = np.exp((costs.min(axis=1, keepdims=True) - costs) * self.at(lengths)[:, None])
        return self._doubted(odds / odds.sum(axis=1, keepdims=True), costs.shape[1])

    def _doubted(self, probabilities: Floats, classes: int) -> Floats:
        return probabilities * (1 - self.doubt) + self.doubt / classes


POSTERIOR = Softmax([], [0.5], 0.0)


def doubt_after(records: int) -> float:
    """Laplace's rule: even after n right answers, the next is wrong once in n + 2."""
    return 1 / (records + 2)


def fit_sharpness(costs: Floats, labels: Ints, doubt: float) -> float:
    """The sharpness under which "the nearest class is right" is most likely, by grid search.

    Targets are smoothed as Platt's are, so that a few right answers do not make it infinite.
    """
    classes = costs.shape[1]
    is_right = costs.argmin(axis=1) == labels
    targets = np.where(is_right, 1 - doubt, doubt)
    rivals = np.sort(np.partition(costs, min(_RIVALS, classes - 1))[:, : _RIVALS + 1])
    gaps = (rivals[:, 1:] - rivals[:, :1]).T.copy()
    margins = gaps[0][np.isfinite(gaps[0]) & (gaps[0] > 0)]
    if not len(margins):
        return 1.0

    def loss(log_sharpness: float) -> float:
        shares = 1 / (1 + np.exp(-math.exp(log_sharpness) * gaps).sum(axis=0))
        confidence = shares * (1 - doubt) + doubt / classes
        return -float(targets @ np.log(confidence) + (1 - targets) @ np.log1p(-confidence))

    best = -math.log(np.sort(margins)[len(margins) // 2])
    for step in (1.0, 0.2, 0.04):
        best = min(best + step * np.arange(-5, 6), key=loss)
    return math.exp(best)


@inlined
def _decay(x: float) -> float:
    """exp(-x) to nine digits for x from 0 to _NEGLIGIBLE, quicker than the library's."""
    step = int(x * _STEPS)
    rest = x - step / _STEPS
    series = 1 - rest * (1 - rest * (1 / 2 - rest * (1 / 6 - rest * (1 / 24))))
    return float(_DECAYS[unsigned(step)] * series)


@heavy_kernel
def _decide(
    costs: Floats, sharpness: Floats, nearest: Ints, confidence: Floats, tied: Flags
) -> int:
    for row in range(len(costs)):
        least = math.inf
        for label in range(costs.shape[1]):
            least = min(least, costs[row, label])
        tolerance = _TIE * abs(least) + _ZERO_COST
        first, equals, total = NO_CLASS, 0, 0.0
        for label in range(costs.shape[1] - 1, -1, -1):
            gap = costs[row, label] - least
            first = label if gap <= tolerance else first
            equals += int(gap <= tolerance)
            if 0 <= gap * sharpness[row] < _NEGLIGIBLE:
                total += _decay(gap * sharpness[row])
        nearest[row], tied[row] = first, equals > 1
        confidence[row] = 1 / total if equals else math.nan
    return 0
