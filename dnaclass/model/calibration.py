"""The usual calibration: a softmax of one cost for each class."""

import numpy as np

from dnaclass.families.interface import FOREIGN, UNTESTED, Calibration, Verdicts
from dnaclass.numerics.confidence import Softmax
from dnaclass.numerics.limits import Limits
from dnaclass.runtime.arrays import Floats, Ints
from dnaclass.runtime.bundles import bundle


@bundle
class CostCalibration(Calibration, tag="cost-calibration", keys="softmax posteriors row_limits"):
    softmax: Softmax
    gives_posteriors: bool = True  # rather than distances
    row_limits: Limits | None = None  # the outlier test for table rows, on their least cost

    def verdicts(self, costs: Floats, lengths: Ints) -> Verdicts:
        decision = self.softmax.decide(costs, lengths)
        return Verdicts(decision.nearest, decision.confidence, decision.tied)

    def membership_of_rows(self, costs: Floats, lengths: Ints) -> Ints | None:
        if not self.row_limits:
            return None
        refused = self.row_limits.refuse(-costs.min(axis=1, keepdims=True), lengths)
        return np.where(refused, FOREIGN, UNTESTED)

    def probabilities(self, costs: Floats, lengths: Ints) -> Floats:
        return self.softmax.probabilities(costs, lengths)

    def scores(self, costs: Floats, lengths: Ints) -> Floats:
        if self.gives_posteriors:
            return self.probabilities(costs, lengths)
        return np.sqrt(np.maximum(costs, 0))
