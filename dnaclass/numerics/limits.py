"""Limits below which a record fits its class worse than nearly all held-out records did."""

from collections.abc import Sequence

import numpy as np

from dnaclass.formats.stored import Stored
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.bundles import bundle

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
