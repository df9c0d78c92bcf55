"""Logistic regression by Newton's method, pulled toward weights that are believed beforehand."""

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
    """Newton's method, halving steps that overshoot. The first `rules` coefficients stay >= 0."""
    own, pull = terms[:, np.arange(len(labels)), labels], (shares @ shares) / _SPREAD**2
    least = np.where(np.arange(len(terms)) < rules, 0, -np.inf)

    def fit(point: Floats) -> tuple[float, Floats]:
        total = np.tensordot(point.astype(np.float32), terms, 1)
        lowest = total.min(axis=1)
        odds = np.exp(lowest[:, None] - total)
        sums = odds.sum(axis=1)
        loss = shares @ (point @ own - lowest + np.log(sums)) + pull * (point @ point) / 2
        return float(loss), odds / sums[:, None]

    point = (least == 0) / rules
    loss, chances = fit(point)
    for _ in range(_STEPS):
        expected = (terms * chances).sum(axis=2)
        roots = np.sqrt(chances * shares[:, None].astype(np.float32))
        spread = ((terms - expected[:, :, None]) * roots).reshape(len(terms), -1)
        slope = (own - expected) @ shares + pull * point
        free, step = (point > least) | (slope < 0), np.zeros(len(point))
        curvature = (spread @ spread.T + (pull + 1e-6) * np.eye(len(terms)))[np.ix_(free, free)]
        step[free] = np.linalg.solve(curvature, slope[free])
        moves = (np.maximum(point - scale * step, least) for scale in 0.5 ** np.arange(8))
        better = next(((move, *found) for move in moves if (found := fit(move))[0] < loss), None)
        if not better:
            break
        before, (point, loss, chances) = loss, better
        if before - loss < 1e-4 * loss:
            break
    return point, chances
