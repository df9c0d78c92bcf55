"""From a scatter matrix to the map that whitens it, shrinking it where it is singular."""

from dataclasses import dataclass

import numpy as np

from dnaclass.numerics.moments import Scatter
from dnaclass.numerics.rules import LinearMap, LowRankMap, MatrixMap
from dnaclass.runtime.arrays import Flags, Floats, Ints

_LEAST_SHRINKAGE = 1e-6
_ROUNDING = 1e-11  # a spread below this share of a feature's size is rounding error


@dataclass
class Whitening:
    """For a covariance S, a map W with W W' = S^-1."""

    mapping: LinearMap
    log_determinant: float
    shrinkage: float


@dataclass
class Whitener:
    """Whitens covariances over some columns, as (1 - weight) S + weight diag(target)."""

    columns: Ints
    target: Floats  # a positive variance for each of `columns`
    magnitudes: Floats  # the size of every feature's values
    tolerance: float
    weight: float | None  # None: chosen from the data where it is needed
    always_shrink: bool

    def __call__(self, scatter: Scatter, divisor: float, freedom: float) -> Whitening:
        """Whiten scatter / divisor, an estimate with `freedom` degrees of freedom."""
        deviations = np.sqrt(self.target * divisor)
        if scatter.is_wide and len(scatter.rows()) < len(self.columns):
            return self._from_rows(scatter.rows()[:, self.columns] / deviations, freedom)
        matrix = scatter.matrix()[np.ix_(self.columns, self.columns)]
        varies = all(varying(matrix.diagonal() / divisor, self.magnitudes[self.columns]))
        matrix /= np.outer(deviations, deviations)
        weight = self.weight or 0.0
        if self.weight is None and self.always_shrink:
            is_usable = False
        else:
            is_usable = weight > 0 or (varies and self._has_full_rank(matrix))
        if not is_usable:
            weight = self._chosen_weight(np.trace(matrix), np.vdot(matrix, matrix), freedom)
        elif weight:
            weight = max(weight, _LEAST_SHRINKAGE)
        matrix *= 1 - weight
        matrix[np.diag_indices_from(matrix)] += weight
        root = np.linalg.cholesky(matrix)
        whitening = np.zeros((scatter.width, len(self.columns)))
        whitening[self.columns] = _inverse_of_lower(root).T / np.sqrt(self.target)[:, None]
        log_determinant = 2 * np.log(root.diagonal()).sum() + np.log(self.target).sum()
        return Whitening(MatrixMap(whitening), log_determinant, weight)

    def _from_rows(self, rows: Floats, freedom: float) -> Whitening:
        """The same, for fewer rows than columns, from the small matrix of the rows' products."""
        variances, vectors = np.linalg.eigh(rows @ rows.T)
        kept = variances > 1e-10 * max(1.0, variances.max(initial=0))
        variances = variances[kept]
        weight = max(self.weight, _LEAST_SHRINKAGE) if self.weight else None
        weight = weight or self._chosen_weight(variances.sum(), variances @ variances, freedom)
        growth = 1 + variances * (1 - weight) / weight
        width = len(self.magnitudes)
        scale, basis = np.zeros(width), np.zeros((width, len(variances)))
        scale[self.columns] = (self.target * weight) ** -0.5
        basis[self.columns] = rows.T @ vectors[:, kept] / np.sqrt(variances)
        log_determinant = np.log(growth).sum() + np.log(self.target * weight).sum()
        return Whitening(LowRankMap(scale, basis, growth**-0.5 - 1), log_determinant, weight)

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
    if half < 32:
        return np.linalg.inv(lower)
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = top = _inverse_of_lower(lower[:half, :half])
    inverse[half:, half:] = bottom = _inverse_of_lower(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse
