"""Weigh several rules' costs into one, and say how good the probabilities then are."""

import numpy as np

from dnaclass.runtime.arrays import Floats, Ints

_STEPS = 25
_FARTHEST = 50.0  # in usual margins; also stands for an infinite cost
_SPREAD = 10.0  # of a weight before any record is seen, so that perfect calls keep it finite


def blend(costs: list[Floats], labels: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """The weights w >= 0 under which softmax(-sum w_i costs_i) makes the labels most likely, and
    each record's Brier score there. Each of `costs` is (records, classes); `shares` add up to 1.
    """
    gaps = np.array([each - each.min(axis=1, keepdims=True) for each in costs])
    margins = np.partition(gaps, 1, axis=2)[:, :, 1]
    units = np.array(
        [np.median(m[u]) if (u := np.isfinite(m) & (m > 0)).any() else 1 for m in margins]
    )
    gaps = np.fmin(gaps / units[:, None, None], _FARTHEST).astype(np.float32)
    rows, pull = np.arange(len(labels)), (shares @ shares) / _SPREAD**2
    own = gaps[:, rows, labels]

    def fit(weights: Floats) -> tuple[float, Floats]:
        total = np.tensordot(weights.astype(np.float32), gaps, 1)
        least = total.min(axis=1)
        odds = np.exp(least[:, None] - total)
        sums = odds.sum(axis=1)
        loss = shares @ (weights @ own - least + np.log(sums)) + pull * (weights @ weights) / 2
        return float(loss), odds / sums[:, None]

    weights = np.full(len(costs), 1 / len(costs))
    loss, chances = fit(weights)
    for _ in range(_STEPS):  # Newton's method, halving the steps that overshoot
        expected = (gaps * chances).sum(axis=2)
        spread = (gaps - expected[:, :, None]) * np.sqrt(
            chances * shares[:, None].astype(np.float32)
        )
        spread = spread.reshape(len(costs), -1)
        slope = (own - expected) @ shares + pull * weights
        step = np.linalg.solve(spread @ spread.T + pull * np.eye(len(costs)), slope)
        for scale in 0.5 ** np.arange(8):
            moved = np.maximum(weights - scale * step, 0)
            if (found := fit(moved))[0] < loss:
                break
        if found[0] >= loss:
            break
        gain, weights, (loss, chances) = loss - found[0], moved, found
        if gain < 1e-4 * loss:
            break
    chances[rows, labels] -= 1
    return weights / units, np.einsum("ij,ij->i", chances, chances).astype(np.float64)
