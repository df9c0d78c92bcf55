"""Do the classes' means differ, and do their covariances? The tests for normal classes."""

import math
from dataclasses import dataclass

import numpy as np

from dnaclass.numerics.moments import Scatter
from dnaclass.numerics.selection import independent_columns
from dnaclass.runtime.arrays import Floats, Ints

_TOLERANCE = 1e-6  # a column that others determine to this share of its spread adds nothing


@dataclass
class Significance:
    statistic: float
    df: float | list[float]  # of chi-square, or both of F
    p: float


def testable_columns(within: Floats, means: Floats, sizes: Floats) -> Ints:
    """Without those that others determine, as the last k-mer's frequency is."""
    total = Scatter.of(within)
    total.add_rows(_weighted_gaps(means, sizes))
    return independent_columns(Scatter.of(within), total, np.arange(len(within)), _TOLERANCE)


def sphered(means: Floats, within: Floats) -> Floats | None:
    """The means where the scatter within classes is I. None if it is singular."""
    if _log_determinant(within) is None:
        return None
    return np.linalg.solve(np.linalg.cholesky(within), (means - means[0]).T).T


def wilks(centres: Floats, sizes: Floats, width: int) -> Significance:
    """det(within) / det(total), of `sphered` means, with Rao's F as R's summary.manova has it."""
    roots = np.linalg.svd(_weighted_gaps(centres, sizes), compute_uv=False) ** 2
    log_lambda, between = -float(np.log1p(roots).sum()), len(sizes) - 1
    squares = width**2 + between**2 - 5
    power = math.sqrt(((width * between) ** 2 - 4) / squares) if squares > 0 else 1.0
    records = float(sizes.sum()) - len(sizes) - (width - between + 1) / 2
    df = [width * between, records * power - (width * between - 2) / 2]
    ratio = math.expm1(-log_lambda / power) * df[1] / df[0]
    return Significance(math.exp(log_lambda), df, _beyond_f(ratio, df))


def hotelling(centres: Floats, sizes: Floats, width: int) -> Significance:
    """T squared between two `sphered` means, with its exact F."""
    count = float(sizes.sum())
    statistic = float(sizes.prod() / count * (count - 2) * np.sum((centres[0] - centres[1]) ** 2))
    df = [width, count - width - 1]
    return Significance(statistic, df, _beyond_f(statistic * df[1] / (width * (count - 2)), df))


def box_m(scatters: Floats, sizes: Floats) -> Significance | None:
    """M before its correction, with Box's chi-square (1949). None if a class's is singular."""
    from scipy.special import chdtrc

    classes, width, _ = scatters.shape
    freedoms = sizes - 1
    if freedoms.min() < width:
        return None
    own = [_log_determinant(each) for each in scatters / freedoms[:, None, None]]
    pooled = _log_determinant(scatters.sum(axis=0) / freedoms.sum())
    if pooled is None or None in own:
        return None
    statistic = max(0.0, float(freedoms @ (pooled - np.array(own))))
    shape = (2 * width**2 + 3 * width - 1) / (6 * (width + 1) * (classes - 1))
    correction = 1 - shape * ((1 / freedoms).sum() - 1 / freedoms.sum())
    df = width * (width + 1) * (classes - 1) // 2
    return Significance(statistic, df, float(chdtrc(df, statistic * correction)))


def _weighted_gaps(means: Floats, sizes: Floats) -> Floats:
    return (means - sizes @ means / sizes.sum()) * np.sqrt(sizes)[:, None]  # type: ignore[no-any-return]


def _log_determinant(matrix: Floats) -> float | None:
    """None if singular, as judged on the correlations so that units do not matter."""
    deviations = np.sqrt(matrix.diagonal())
    if not (len(matrix) and deviations.all()):
        return None
    roots = np.linalg.eigvalsh(matrix / np.outer(deviations, deviations))
    if roots.min() <= _TOLERANCE**2:
        return None
    return float(np.log(roots).sum() + 2 * np.log(deviations).sum())


def _beyond_f(ratio: float, df: list[float]) -> float:
    from scipy.special import fdtrc

    return float(fdtrc(*df, ratio))
