"""From costs to the nearest class and the chance that it is right; limits for outliers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dnaclass.io.stored import Stored
from dnaclass.runtime.arrays import Flags, Floats, Ints, inlined, unsigned
from dnaclass.runtime.kernel import heavy_kernel
from dnaclass.runtime.lazy import bundle

NO_CLASS = -1
_TIE = 1e-9  # costs that differ by less than this share are equal within rounding
_ZERO_COST = 1e-26
_NEGLIGIBLE = 30.0  # exp(-30) changes no printed digit
_STEPS = 32
_DECAYS = np.exp(-np.arange(_NEGLIGIBLE * _STEPS + 1) / _STEPS)
_RIVALS = 32  # the classes beyond these do not matter when fitting


class Decision(NamedTuple):
    nearest: Ints  # NO_CLASS where the costs are NaN
    confidence: Floats
    tied: Flags


@bundle
class Softmax(Stored, tag="softmax", keys="lengths sharpness doubt"):
    """Probabilities are (1 - smoothing) softmax(-cost / temperature) + smoothing / classes.

    The inverse of the temperature is interpolated between record lengths.
    """

    lengths: list[float]
    inverse_temperature: list[float]
    smoothing: float

    def at(self, lengths: Ints) -> Floats:
        if not self.lengths:
            return np.full(len(lengths), self.inverse_temperature[0])
        known = np.where(lengths > 0, lengths, self.lengths[-1])
        return np.interp(known, [0, *self.lengths], [0, *self.inverse_temperature])

    def decide(self, costs: Floats, lengths: Ints) -> Decision:
        count, classes = costs.shape
        decision = Decision(np.empty(count, np.int64), np.empty(count), np.empty(count, np.bool_))
        _decide(costs, self.at(lengths), decision.nearest, decision.confidence, decision.tied)
        return decision._replace(confidence=self._smoothed(decision.confidence, classes))

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        odds = np.exp((costs.min(axis=1, keepdims=True) - costs) * self.at(lengths)[:, None])
        return self._smoothed(odds / odds.sum(axis=1, keepdims=True), costs.shape[1])

    def _smoothed(self, probabilities: Floats, classes: int) -> Floats:
        return probabilities * (1 - self.smoothing) + self.smoothing / classes


POSTERIOR = Softmax([], [0.5], 0.0)


def smoothing_after(records: int) -> float:
    """Laplace's rule: even after n right answers, the next is wrong once in n + 2."""
    return 1 / (records + 2)


def fit_temperature(costs: Floats, labels: Ints, smoothing: float) -> float:
    """The inverse temperature under which "the nearest class is right" is most likely.

    Targets are smoothed as Platt's are, so that a few right answers do not make it infinite.
    """
    classes = costs.shape[1]
    is_right = costs.argmin(axis=1) == labels
    targets = np.where(is_right, 1 - smoothing, smoothing)
    rivals = np.sort(np.partition(costs, min(_RIVALS, classes - 1))[:, : _RIVALS + 1])
    gaps = (rivals[:, 1:] - rivals[:, :1]).T.copy()
    margins = gaps[0][np.isfinite(gaps[0]) & (gaps[0] > 0)]
    if not len(margins):
        return 1.0

    def loss(log_beta: float) -> float:
        shares = 1 / (1 + np.exp(-math.exp(log_beta) * gaps).sum(axis=0))
        confidence = shares * (1 - smoothing) + smoothing / classes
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
    costs: Floats, inverse_temperature: Floats, nearest: Ints, confidence: Floats, tied: Flags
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
            if 0 <= gap * inverse_temperature[row] < _NEGLIGIBLE:
                total += _decay(gap * inverse_temperature[row])
        nearest[row], tied[row] = first, equals > 1
        confidence[row] = 1 / total if equals else math.nan
    return 0


_MOST_FOR_A_GUARD = 0.005


@bundle
class Limits(Stored, tag="limits", keys="lengths limits"):
    lengths: list[float]
    limits: Floats  # (statistics, lengths)

    @classmethod
    def at_rate(cls, rate: float, lengths: list[float], samples: Sequence[Floats]) -> "Limits":
        """From held-out statistics (records, statistics) at each length.

        A second statistic only guards against nonsense, so it gets a small part of the rate.
        """
        guard = min(rate / 2, _MOST_FOR_A_GUARD)
        rates = [rate - guard, guard] if samples[0].shape[1] == 2 else [rate]
        limits = np.empty((len(rates), len(samples)))
        for index, sample in enumerate(samples):
            for column, share in enumerate(rates):
                limits[column, index] = limit = _quantile(sample[:, column], share)
                sample = sample[sample[:, column] >= limit]  # no record uses up the rate twice
        return cls(lengths, limits)

    def refuse(self, statistics: Floats, lengths: Ints) -> Flags:
        """Chance deviations shrink as 1 / sqrt(length), so limits are interpolated on that scale.

        Longer records than any held out keep the last limit, which errs toward answering.
        """
        noise = np.where(lengths > 0, lengths, np.inf) ** -0.5
        knots = np.maximum(self.lengths[::-1], 1) ** -0.5
        refused = np.zeros(len(lengths), np.bool_)
        for values, limits in zip(statistics.T, self.limits, strict=True):
            refused |= values < np.interp(noise, knots, limits[::-1])
        return refused


def _quantile(values: Floats, share: float) -> float:
    """The value that a new record falls below with about this probability."""
    values = values[np.isfinite(values)]
    return float(np.quantile(values, share, method="weibull")) if len(values) else -1e300
