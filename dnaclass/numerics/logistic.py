"""Logistic regression by Newton's method, pulled toward weights that are believed beforehand."""

import numpy as np

from dnaclass.runtime.arrays import Flags, Floats

_STEPS = 30
_SETTLED = 1e-3


def log_softmax(scores: Floats) -> Floats:
    """Along the last axis, of which some score must be finite."""
    scores = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True)))


def fit_choice(
    terms: Floats, offered: Flags, chosen: Flags, weights: Floats, prior: Floats, pull: Floats
) -> Floats:
    """McFadden's conditional logit: the chance of an option grows as exp(terms @ result).

    `terms` has shape (cases, options, terms), and each case has chosen one of those offered.
    The loss is the weighted log loss plus pull / 2 x (result - prior) ** 2.
    """

    def loss_at(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(np.where(offered, terms @ point, -np.inf))
        return float(pull @ (point - prior) ** 2 / 2 - weights @ logs[chosen]), np.exp(logs)

    point = prior.astype(np.float64)
    loss, shares = loss_at(point)
    for _ in range(_STEPS):
        centred = terms - np.einsum("co,cot->ct", shares, terms)[:, None]
        spread = (centred * np.sqrt(shares * weights[:, None])[..., None]).reshape(-1, len(point))
        slope = weights @ centred[chosen] - pull * (point - prior)
        step = np.linalg.solve(spread.T @ spread + np.diag(pull), slope)
        if step @ slope < _SETTLED:
            break
        while (tried := loss_at(point + step))[0] > loss:
            step /= 2
        point, (loss, shares) = point + step, tried
    return point


def fit_odds(terms: Floats, is_true: Flags, weights: Floats, prior: Floats, pull: Floats) -> Floats:
    """Plain logistic regression, as a choice between the terms and zeros."""
    options = np.stack([terms, np.zeros_like(terms)], axis=1)
    chosen = np.column_stack([is_true, ~is_true])
    return fit_choice(options, np.ones_like(chosen), chosen, weights, prior, pull)
