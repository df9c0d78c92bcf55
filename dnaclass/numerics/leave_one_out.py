"""Leave-one-out costs by a rank-one update instead of a refit.

Taking m copies of a record with residual u out of a class of n changes the scatter by -a u u',
a = m n / (n - m), and the class mean by -m u / (n - m). In coordinates where the old scatter is I,
the new one is whitened by I + g u u', with g = ((1 - a u'u)^-1/2 - 1) / u'u.
"""

import numpy as np

from dnaclass.numerics.discriminants import RULES, GaussianFit, needs_class_covariances
from dnaclass.numerics.rules import MatrixMap, squared_norms
from dnaclass.runtime.arrays import Floats, Ints, groups_of

# A record that leaves less than this of the determinant behind needs a refit, which may shrink.
_LEAST_REMAINDER = 1e-6
_HAVE_AN_UPDATE = ("euclid", "mahalanobis", "fisher", "lda", "qda")  # any other rule is refitted


def can_update(fit: GaussianFit, method: str) -> bool:
    options = fit.options
    if method not in _HAVE_AN_UPDATE or options.select or options.estimator in ("t", "mve"):
        return False
    if method == "euclid":
        return True
    whitenings = fit.by_class if needs_class_covariances(method, options) else [fit.pooled]
    return len(fit.columns) > 0 and not any(whitening.shrinkage for whitening in whitenings)


def leave_one_out(
    fit: GaussianFit, method: str, left_out: Floats, labels: Ints, copies: Ints, queries: Floats
) -> Floats:
    """The costs of queries[i] under the fit without copies[i] records left_out[i].

    Priors stay those of the whole set. Rows that need a refit are NaN.
    """
    sizes = fit.moments.counts[labels]
    residuals = left_out - fit.moments.means[labels]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(sizes > copies, copies / (sizes - copies), np.nan)
        gaps = queries[:, None, :] - fit.moments.means  # (records, classes, features)
        gaps[np.arange(len(labels)), labels] += shares[:, None] * residuals
        if method == "euclid":
            return squared_norms(gaps)
        if needs_class_covariances(method, fit.options):
            return _by_class(fit, method, queries, gaps, residuals, labels, copies, shares * sizes)
        return _pooled(fit, method, gaps, residuals, copies, shares * sizes)


def _downdate(residuals: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """For whitened residuals: 1 - a u'u, which is the ratio of the determinants, and g."""
    remainder = 1 - amounts * squared_norms(residuals)
    remainder[remainder < _LEAST_REMAINDER] = np.nan
    return remainder, amounts / (np.sqrt(remainder) + remainder)


def _stretched(vectors: Floats, residuals: Floats, gains: Floats) -> Floats:
    """(I + g u u') applied to vectors of shape (records, any, dimensions)."""
    along = vectors @ residuals[:, :, None]
    return vectors + along * (gains[:, None] * residuals)[:, None, :]


def _pooled(
    fit: GaussianFit, method: str, gaps: Floats, residuals: Floats, copies: Ints, amounts: Floats
) -> Floats:
    count, classes = fit.moments.counts.sum(), gaps.shape[1]
    assert isinstance(fit.pooled.mapping, MatrixMap)
    whitening = fit.pooled.mapping.matrix / np.sqrt(fit.divisor(count, classes))
    residuals = residuals @ whitening
    _, gains = _downdate(residuals, amounts)
    gaps = _stretched(gaps @ whitening, residuals, gains)
    divisors = (fit.divisor(count, classes) - copies)[:, None]
    if method != "fisher":
        return squared_norms(gaps) * divisors + (fit.prior_costs if method == "lda" else 0)
    between = gaps[:, :1] - gaps[:, 1:]  # these span the canonical variates
    if classes == 2:
        direction = _stretched(between, residuals, gains) @ whitening.T
        return squared_norms(gaps @ between.transpose(0, 2, 1)) / squared_norms(direction)
    if classes <= gaps.shape[2]:
        gaps = gaps @ np.linalg.qr(np.nan_to_num(between).transpose(0, 2, 1))[0]
    return squared_norms(gaps) * divisors


def _by_class(
    fit: GaussianFit, method: str, queries: Floats, gaps: Floats, residuals: Floats,
    labels: Ints, copies: Ints, amounts: Floats,
) -> Floats:  # fmt: skip
    costs = RULES[method](fit).costs(queries)
    for label, rows in groups_of(labels):
        whitening, divisor = fit.by_class[label], fit.divisor(fit.moments.counts[label], 1)
        own = whitening.mapping.apply(residuals[rows]) / np.sqrt(divisor)
        remainder, gains = _downdate(own, amounts[rows])
        gap = whitening.mapping.apply(gaps[rows, label])[:, None, :]
        ratio = (divisor - copies[rows]) / divisor
        costs[rows, label] = squared_norms(_stretched(gap, own, gains)[:, 0]) * ratio
        if method == "qda":
            change = np.log(remainder) - len(fit.columns) * np.log(ratio)
            costs[rows, label] += whitening.log_determinant + change + fit.prior_costs[label]
    if fit.moments.counts.min() < 2:  # such a class borrows the pooled covariance, which changes
        costs[:] = np.nan
    return costs
