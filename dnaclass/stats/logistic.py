"""Logistic regression, pulled toward weights that are believed beforehand."""

from typing import Any

import numpy as np

from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.lazy import bundle

_STEPS = 30
_SETTLED = 0.1


def fit_choice(terms: Floats, cases: Ints, is_chosen: Flags, prior: Floats, pull: Floats) -> Floats:
    """McFadden's conditional logit: against none of them, an option's odds are exp(terms @ result).

    `terms` has shape (options, terms), and `cases` rises. A case has chosen one option, or none.
    The loss is the log loss plus pull / 2 x (result - prior) ** 2.
    """
    is_first = np.diff(cases, prepend=-1) > 0
    starts, cases = np.flatnonzero(is_first), np.cumsum(is_first) - 1

    def loss_at(point: Floats) -> tuple[float, Floats]:
        scores = np.minimum(terms @ point.astype(terms.dtype), 300, dtype=np.float64)
        totals = 1 + np.bincount(cases, odds := np.exp(scores))
        loss = pull @ (point - prior) ** 2 / 2 + np.log(totals).sum() - scores[is_chosen].sum()
        return float(loss), (odds / totals[cases]).astype(terms.dtype)

    point = prior.astype(np.float64)
    loss, shares = loss_at(point)
    for _ in range(_STEPS * bool(len(terms))):
        weighed = terms * shares[:, None]
        means = np.add.reduceat(weighed, starts)
        slope = (is_chosen - shares) @ terms - pull * (point - prior)
        step = np.linalg.solve(weighed.T @ terms - means.T @ means + np.diag(pull), slope)
        if step @ slope < _SETTLED:
            break
        while (tried := loss_at(point + step))[0] > loss:
            step /= 2
        point, (loss, shares) = point + step, tried
    return point


_FARTHEST = 50.0  # in usual spreads; also stands for an infinite cost
_SPREAD = 10.0  # of a coefficient before any record is seen, so that perfect calls keep it finite


@bundle
class Blending:
    """Probabilities are softmax(-(sum of weights[i] x costs[i]) - offsets)."""

    weights: Floats  # none below 0
    offsets: Floats  # for each class
    losses: Floats  # each record's Brier score, times its share
    accuracy: float  # by those shares


def blending(costs: list[Floats], labels: Ints, shares: Floats, with_offsets: bool) -> Blending:
    """The most likely, given the labels. Each of `costs` is (records, classes), and `shares`,
    which add up to 1, weigh the records.
    """
    rules, classes = len(costs), costs[0].shape[1]
    gaps = np.array([each - each.min(axis=1, keepdims=True) for each in costs])
    units = np.array([_usual(margins) for margins in np.partition(gaps, 1, axis=2)[:, :, 1]])
    terms = np.fmin(gaps / units[:, None, None], _FARTHEST).astype(np.float32)
    centres = np.zeros((rules, classes))
    if with_offsets:
        # A biased rule's margins are mostly its bias, so its unit is then what remains.
        centres = np.tensordot(terms, shares, (1, 0))
        terms -= centres[:, None, :]
        rest = np.abs(terms).mean(axis=(1, 2)) + 1e-6
        terms /= rest[:, None, None]
        centres, units = centres / rest[:, None], units * rest
        indicators = np.eye(classes, dtype=np.float32)[:, None, :].repeat(len(labels), axis=1)
        terms = np.concatenate([terms, indicators])
    coefficients, chances = _most_likely(terms, rules, labels, shares)
    weights = coefficients[:rules]
    offsets = (coefficients[rules:] if with_offsets else 0) - weights @ centres
    accuracy = float(shares @ (chances.argmax(axis=1) == labels))
    chances[np.arange(len(labels)), labels] -= 1
    losses = np.einsum("ij,ij->i", chances, chances) * shares
    return Blending(weights / units, offsets, losses, accuracy)


def _usual(margins: Floats) -> float:
    margins = margins[np.isfinite(margins) & (margins > 0)]
    return float(np.median(margins)) if len(margins) else 1.0


def _most_likely(terms: Floats, rules: int, labels: Ints, shares: Floats) -> tuple[Floats, Floats]:
    """The coefficients, of which the first `rules` stay >= 0, and the chances that they give."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    rows, pull = np.arange(len(labels)), (shares @ shares) / _SPREAD**2

    def log_chances(point: Floats) -> Any:
        return log_softmax(-np.tensordot(point.astype(np.float32), terms, 1), axis=1)

    def loss_and_slope(point: Floats) -> tuple[float, Floats]:
        logs = log_chances(point)
        slope = (terms[:, rows, labels] - np.einsum("tij,ij->ti", terms, np.exp(logs))) @ shares
        return pull * (point @ point) / 2 - shares @ logs[rows, labels], slope + pull * point

    is_rule = np.arange(len(terms)) < rules
    bounds = [(0 if each else None, None) for each in is_rule]
    point = minimize(loss_and_slope, is_rule / rules, jac=True, bounds=bounds).x
    return point, np.exp(log_chances(point))
