"""From a scatter matrix to the map that whitens it: shrunk where need be, or robust."""

from typing import TypeAlias

import numpy as np

from dnaclass.methods.discriminant.moments import Moments, Scatter
from dnaclass.runtime.arrays import Flags, Floats, Ints
from dnaclass.runtime.lazy import bundle, lazy
from dnaclass.stats.rules import LinearMap, LowRankMap, MatrixMap, squared_norms

_SINGLE_PRECISION_COLUMNS = 100
_QUICK_TO_FACTOR = 1_100  # columns
_LEAST_SHRINKAGE = 1e-6
_ROUNDING = 1e-11  # a spread below this share of a feature's size is rounding error


@bundle
class Whitening:
    """For a covariance S, a map W with W W' = S^-1."""

    mapping: LinearMap
    log_determinant: float
    shrinkage: float

    def apply(self, vectors: Floats) -> Floats:
        return self.mapping.apply(vectors)

    def then(self, matrix: Floats) -> Floats:
        return self.mapping.then(matrix)


@bundle
class WideWhitening:
    """The same for S = D^-1 (I + R'R) D^-1 with few rows R, from their small Gram matrix R R'.

    A map that can be stored needs its eigenvectors. To map only a few vectors, `apply` and `then`
    use another W, D (I - R' L^-T (L + I)^-1 R) with L L' = I + R R', at far less cost.
    """

    scale: Floats  # D, which is 0 for the columns that are not used
    rows: Floats
    gram: Floats
    shrinkage: float

    @lazy
    def mapping(self) -> LowRankMap:
        variances, vectors = np.linalg.eigh(self.gram)
        unit = (1 - self.shrinkage) / self.shrinkage
        kept = variances > 1e-10 * max(unit, variances.max(initial=0))
        basis = self.rows.T @ (vectors[:, kept] / np.sqrt(variances[kept]))
        return LowRankMap(self.scale, basis, (1 + variances[kept]) ** -0.5 - 1)

    @property
    def log_determinant(self) -> float:
        logs = np.log1p(self.mapping.stretch).sum() + np.log(self.scale[self.scale > 0]).sum()
        return -2 * float(logs)

    @lazy
    def _inverses(self) -> tuple[Floats, Floats]:
        identity = np.eye(len(self.gram))
        root = np.linalg.cholesky(self.gram + identity)
        return _inverse_of_lower(root), _inverse_of_lower(root + identity)

    def _through(self, columns: Floats, first: Floats, second: Floats) -> Floats:
        return columns - self.rows.T @ (second.T @ (first @ (self.rows @ columns)))

    def apply(self, vectors: Floats) -> Floats:
        return self._through((vectors * self.scale).T, *self._inverses).T

    def then(self, matrix: Floats) -> Floats:
        return self.scale[:, None] * self._through(matrix, *self._inverses[::-1])


AnyWhitening: TypeAlias = Whitening | WideWhitening


@bundle
class Whitener:
    """Whitens covariances over some columns, as (1 - weight) S + weight diag(target)."""

    columns: Ints
    target: Floats  # a positive variance for each of `columns`
    magnitudes: Floats  # the size of every feature's values
    tolerance: float
    weight: float | None  # None: chosen from the data where it is needed
    always_shrink: bool

    def __call__(self, scatter: Scatter, divisor: float, freedom: float) -> AnyWhitening:
        """Whiten scatter / divisor, an estimate with `freedom` degrees of freedom."""
        deviations = np.sqrt(self.target * divisor)
        if scatter.is_wide and len(scatter.rows()) < self._fewest_rows_for_a_matrix:
            return self._from_rows(scatter.rows(), divisor, freedom)
        matrix = scatter.among(self.columns)
        varies = all(varying(matrix.diagonal() / divisor, self.magnitudes[self.columns]))
        matrix /= np.outer(deviations, deviations)
        weight = self.weight or 0.0
        if self.weight is None and self.always_shrink:
            is_usable = False
        else:
            is_usable = weight > 0 or (varies and self._has_full_rank(matrix))
        if not is_usable:
            weight = self._chosen_weight(np.trace(matrix), float(np.vdot(matrix, matrix)), freedom)
        elif weight:
            weight = max(weight, _LEAST_SHRINKAGE)
        matrix *= 1 - weight
        matrix[np.diag_indices_from(matrix)] += weight
        root = np.linalg.cholesky(matrix)
        whitening = np.zeros((scatter.width, len(self.columns)))
        whitening[self.columns] = _inverse_of_lower(root).T / np.sqrt(self.target)[:, None]
        log_determinant = 2 * np.log(root.diagonal()).sum() + np.log(self.target).sum()
        return Whitening(MatrixMap(whitening), log_determinant, weight)

    @property
    def _fewest_rows_for_a_matrix(self) -> int:
        """In single precision, a triangle is as small as half as many rows, and quicker to use."""
        count = len(self.columns)
        return count // 2 if self.allows_single_precision and count <= _QUICK_TO_FACTOR else count

    @property
    def allows_single_precision(self) -> bool:
        """Shrunk k-mer covariances are well conditioned, so they lose about 1e-6 of a distance."""
        return self.always_shrink and len(self.columns) >= _SINGLE_PRECISION_COLUMNS

    def _from_rows(self, rows: Floats, divisor: float, freedom: float) -> WideWhitening:
        scale = np.zeros(len(self.magnitudes))
        scale[self.columns] = self.target**-0.5
        rows = rows * (scale / np.sqrt(divisor))
        gram = rows @ rows.T
        weight = max(self.weight, _LEAST_SHRINKAGE) if self.weight else None
        weight = weight or self._chosen_weight(np.trace(gram), float(np.vdot(gram, gram)), freedom)
        rows *= ((1 - weight) / weight) ** 0.5
        gram *= (1 - weight) / weight
        return WideWhitening(scale / np.sqrt(weight), rows, gram, weight)

    def _has_full_rank(self, matrix: Floats) -> bool:
        """Judged on the correlations, so that the features' units do not matter."""
        deviations = np.sqrt(matrix.diagonal())
        correlations = matrix / np.outer(deviations, deviations)
        least = np.linalg.eigvalsh(correlations).min(initial=1)
        return bool(least > max(self.tolerance**2, 1e-14))

    def _chosen_weight(self, trace: float, squares: float, freedom: float) -> float:
        """The weight of least expected squared error: the noise in S over its distance from I.

        For normal data, Var(s_ij) = (s_ij^2 + s_ii s_jj) / freedom.
        """
        distance = squares - 2 * trace + len(self.columns)
        if freedom < 1 or distance <= 0 or trace <= _ROUNDING:
            return 1.0
        noise = (squares + trace**2) / (freedom + 2)
        return float(np.clip(noise / distance, _LEAST_SHRINKAGE, 1))


def varying(variances: Floats, magnitudes: Floats) -> Flags:
    return np.sqrt(variances) > _ROUNDING * magnitudes


def _inverse_of_lower(lower: Floats) -> Floats:
    """By blocks: a quarter of the work of a general inverse, without loading SciPy."""
    half = len(lower) // 2
    if half < 12:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _inverse_of_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _inverse_of_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


_T_STEPS = 200
_T_TOLERANCE = 1e-6
_ELLIPSOID_TRIALS = 500
_ELLIPSOID_SEARCH_ROWS = 500


def t_weights(features: Floats, labels: Ints, nu: float, whiten: Whitener) -> Floats:
    """EM for multivariate t classes with one scatter: weight (nu + p) / (nu + distance^2)."""
    count, classes = len(features), labels.max() + 1
    weights = np.ones(count)
    for _ in range(_T_STEPS):
        moments = Moments(classes, features.shape[1], False).add(features, labels, weights)
        whitening = whiten(moments.within(), count, count - len(set(labels.tolist())))
        distances = squared_norms(whitening.mapping.apply(features - moments.means[labels]))
        weights, before = (nu + len(whiten.columns)) / (nu + distances), weights
        if np.abs(weights - before).max() < _T_TOLERANCE:
            break
    return weights


def inside_ellipsoid(rows: Floats, seed: int) -> Flags | None:
    """The rows within the 0.975 chi-square quantile of the minimum-volume ellipsoid.

    That is the smallest ellipsoid around half of the rows, sought among those that random sets of
    p + 1 rows span (Rousseeuw's resampling). None if the rows are too few or flat to have one.
    """
    from scipy.special import chdtri

    count, width = rows.shape
    if count < 2 * width + 2 or not width or not rows.std(axis=0).all():
        return None
    random = np.random.default_rng(seed)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    searched = random.permutation(rows)[: max(_ELLIPSOID_SEARCH_ROWS, 4 * width)]
    half = (len(searched) + width + 1) // 2
    best: tuple[float, Floats, Floats] | None = None
    for _ in range(5):  # in rounds, to bound the memory
        picks = random.random((_ELLIPSOID_TRIALS // 5, len(searched))).argsort()[:, : width + 1]
        centres = searched[picks].mean(axis=1, keepdims=True)
        _, lengths, axes = np.linalg.svd(searched[picks] - centres, full_matrices=False)
        solid = lengths[:, -1] > 1e-7 * lengths[:, 0]
        if not solid.any():
            continue
        centres, lengths = centres[solid], lengths[solid]
        maps = axes[solid].transpose(0, 2, 1) / lengths[:, None, :]
        radii = np.sort(squared_norms((searched - centres) @ maps))[:, half - 1]
        volumes = np.log(lengths).sum(axis=1) + width / 2 * np.log(radii)
        trial = volumes.argmin()
        if best is None or volumes[trial] < best[0]:
            best = (volumes[trial], centres[trial], maps[trial] / np.sqrt(radii[trial]))
    if best is None:
        return None
    # The ellipsoid holds half of a normal sample; small samples need it blown up a little more.
    inflation = (1 + 15 / (count - width)) ** 2 / chdtri(width, 0.5)
    return squared_norms((rows - best[1]) @ best[2]) <= inflation * chdtri(width, 0.025)  # type: ignore[no-any-return]
