"""The rules that need only class means and covariances: Euclid, Mahalanobis, Fisher, LDA, QDA.

Taking m copies of a record with residual u out of a class of n changes the scatter by -a u u',
a = m n / (n - m), and the class mean by -m u / (n - m). In coordinates where the old scatter is I,
the new one is whitened by I + g u u', with g = ((1 - a u'u)^-1/2 - 1) / u'u.
"""

from collections.abc import Callable

import numpy as np

from dnaclass.methods.discriminant.covariance import (
    AnyWhitening,
    Whitener,
    Whitening,
    inside_ellipsoid,
    t_weights,
    varying,
)
from dnaclass.methods.discriminant.moments import (
    Moments,
    Scatter,
    forward_selection,
    independent_columns,
)
from dnaclass.runtime.arrays import Flags, Floats, Ints, groups_of
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.settings import TrainOptions
from dnaclass.stats.rules import (
    ClassMetricRule,
    LinearMap,
    LowRankMap,
    MatrixMap,
    Rule,
    SharedMetricRule,
    squared_norms,
)


@bundle
class Recipe:
    """What stays the same from fold to fold."""

    options: TrainOptions
    priors: Floats
    candidates: Flags  # the columns that covariances may use
    always_shrink: bool


class GaussianFit:
    """The estimates from one set of records, each made when a rule first asks for it.

    Robust estimators also need `records`: the features and labels behind the moments.
    """

    def __init__(
        self, moments: Moments, recipe: Recipe, records: tuple[Floats, Ints] | None = None
    ) -> None:
        self.moments, self.recipe, self._records = moments, recipe, records
        self.options = recipe.options
        self.absent = np.where(moments.counts > 0, 0, np.inf)
        self.untrimmed: list[int] = []  # classes too small or flat for an ellipsoid
        self._within = moments.within()
        self._choose_columns()

    def _choose_columns(self) -> None:
        moments, options, within = self.moments, self.options, self._within
        count, between = moments.counts.sum(), moments.between()
        magnitudes = np.abs(moments.means).max(axis=0)
        inside = within.diagonal()
        overall = inside + between.diagonal()
        varies = varying(overall / count, magnitudes)
        columns = np.flatnonzero(self.recipe.candidates & varies)
        # With fewer records than columns, every column depends on the others by accident.
        can_judge = not self.recipe.always_shrink and count > len(columns)
        self.steps: list[tuple[int, float]] = []
        if can_judge or options.select:
            total = Scatter(within.width, [within, between])
            if can_judge:
                columns = independent_columns(within, total, columns, options.tol)
            if options.select:
                self.steps = forward_selection(within, total, columns, options.select)
                columns = np.sort(np.array([column for column, _ in self.steps], np.int64))
        self.columns = columns
        self.explained = np.where(varies, 1 - inside / np.where(varies, overall, 1), 0)
        variances = inside / max(1, count - np.count_nonzero(moments.counts))
        # A column that is constant within classes gets a small variance, and so a strong say.
        target = np.where(varying(variances, magnitudes), variances, overall / count**2)[columns]
        self._whiten = Whitener(
            columns, target, magnitudes, options.tol, options.shrinkage, self.recipe.always_shrink
        )

    def _reweighted(self, weigh: Callable[[Floats, int], Floats]) -> Moments:
        assert self._records is not None
        features, labels = self._records
        weights = np.empty(len(labels))
        for label, rows in groups_of(labels):
            weights[rows] = weigh(features[rows], label)
        kept = weights > 0
        return self.moments.empty_like().add(features[kept], labels[kept], weights[kept])

    def _ellipsoid_weights(self, features: Floats, label: int) -> Floats:
        inside = inside_ellipsoid(features[:, self.columns], self.options.seed)
        if inside is None:
            self.untrimmed.append(label)
            return np.ones(len(features))
        return inside.astype(np.float64)

    def _t_weights(self, features: Floats, _: int) -> Floats:
        return t_weights(features, np.zeros(len(features), np.int64), self.options.nu, self._whiten)

    @lazy
    def class_moments(self) -> Moments:
        """The moments for rules that give each class its own covariance."""
        weigh = {"mve": self._ellipsoid_weights, "t": self._t_weights}.get(self.options.estimator)
        return self._reweighted(weigh) if weigh else self.moments

    @lazy
    def pooled_moments(self) -> Moments:
        if self.options.estimator != "t":
            return self.class_moments
        assert self._records is not None
        weights = t_weights(*self._records, self.options.nu, self._whiten)
        return self.moments.empty_like().add(*self._records, weights)

    def divisor(self, records: float, means: int) -> float:
        """What a scatter of `records` around `means` fitted means is divided by."""
        return records if self.options.estimator in ("mle", "t") else records - means

    @property
    def _sizes(self) -> Floats:
        """The records behind each class's estimates. A t weight is no share of a record."""
        return (self.moments if self.options.estimator == "t" else self.class_moments).counts

    @lazy
    def pooled(self) -> AnyWhitening:
        count, classes = self._sizes.sum(), np.count_nonzero(self._sizes)
        divisor = max(1, self.divisor(count, int(classes)))
        if self.options.estimator == "t":
            divisor *= (self.options.nu - 2) / self.options.nu  # from scatter to covariance
        moments = self.pooled_moments
        within = self._within if moments is self.moments else moments.within()
        return self._whiten(within, divisor, count - classes)

    @lazy
    def by_class(self) -> list[Whitening]:
        """A class of one record has no covariance, and takes the pooled one."""
        scatters = self.class_moments.scatters
        each = (
            self._whiten(scatters[label], self.divisor(size, 1), size - 1)
            if size > 1
            else self.pooled
            for label, size in enumerate(self._sizes.tolist())
        )
        return [Whitening(w.mapping, w.log_determinant, w.shrinkage) for w in each]  # less any rows

    @lazy
    def variates(self) -> tuple[Floats, Floats]:
        is_present = self.moments.counts > 0
        weights = np.where(is_present, self.recipe.priors, 0)
        weights = weights if weights.any() else is_present.astype(np.float64)
        return canonical_variates(self.pooled_moments.means, weights, self.pooled)

    def shared_rule(self, mapping: LinearMap, offsets: Floats | float = 0) -> Rule:
        moments = self.pooled_moments
        centres = mapping.apply(moments.means - moments.grand_mean)
        return SharedMetricRule(moments.grand_mean, mapping, centres, self.absent + offsets)

    def class_rule(self, offsets: Floats | float = 0) -> Rule:
        mappings = [whitening.mapping for whitening in self.by_class]
        if self._whiten.allows_single_precision:
            mappings = [
                MatrixMap(each.matrix.astype(np.float32)) if isinstance(each, MatrixMap) else each
                for each in mappings
            ]
        return ClassMetricRule(self.class_moments.means, mappings, self.absent + offsets)

    @property
    def prior_costs(self) -> Floats:
        with np.errstate(divide="ignore"):  # a prior of 0 rules its class out
            return -2 * np.log(self.recipe.priors)


def canonical_variates(
    means: Floats, weights: Floats, whitening: AnyWhitening
) -> tuple[Floats, Floats]:
    """The directions that part the class means most, and each one's share of the trace.

    They are the principal axes of the weighted means once the classes are spheres, so each has
    variance 1 within classes. Shapes: (features, variates) and (variates,).
    """
    weights = weights / weights.sum()
    spread = whitening.apply(means - weights @ means) * np.sqrt(weights)[:, None]
    _, lengths, axes = np.linalg.svd(spread, full_matrices=False)
    rank = min(np.count_nonzero(weights) - 1, np.sum(lengths > 1e-10 * max(1, *lengths[:1], 1)))
    axes = axes[:rank].T
    axes = axes * np.where(spread[np.argmax(weights > 0)] @ axes < 0, -1, 1)  # first class positive
    directions = np.ascontiguousarray(whitening.then(axes))  # as when loaded, to round the same
    return directions, lengths[:rank] ** 2 / np.sum(lengths[:rank] ** 2)


def _euclid(fit: GaussianFit) -> Rule:
    scale = np.zeros(fit.moments.means.shape[1])
    scale[fit.columns if fit.options.select else slice(None)] = 1
    return fit.shared_rule(LowRankMap(scale, np.empty((len(scale), 0)), np.empty(0)))


def _mahalanobis(fit: GaussianFit) -> Rule:
    if fit.options.covariance == "pooled":
        return fit.shared_rule(fit.pooled.mapping)
    return fit.class_rule()


def _fisher(fit: GaussianFit) -> Rule:
    directions, _ = fit.variates
    if not fit.recipe.priors.all():  # priors have no say here, so they must not drop a direction
        moments = fit.pooled_moments
        directions, _ = canonical_variates(moments.means, moments.counts, fit.pooled)
    if len(fit.absent) == 2:  # the textbook measures along the unit vector
        directions = directions / np.linalg.norm(directions, axis=0)
    return fit.shared_rule(MatrixMap(directions))


def _lda(fit: GaussianFit) -> Rule:
    return fit.shared_rule(MatrixMap(fit.variates[0]), fit.prior_costs)


def _qda(fit: GaussianFit) -> Rule:
    volumes = np.array([whitening.log_determinant for whitening in fit.by_class])
    return fit.class_rule(fit.prior_costs + volumes)


RULES: dict[str, Callable[[GaussianFit], Rule]] = {
    "euclid": _euclid,
    "mahalanobis": _mahalanobis,
    "fisher": _fisher,
    "lda": _lda,
    "qda": _qda,
}


def needs_class_covariances(method: str, options: TrainOptions) -> bool:
    return method == "qda" or (method == "mahalanobis" and options.covariance == "class")


# A record that leaves less than this of the determinant behind needs a refit, which may shrink.
_LEAST_REMAINDER = 1e-6


def can_update(fit: GaussianFit, method: str) -> bool:
    options = fit.options
    if options.select or options.estimator in ("t", "mve"):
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
