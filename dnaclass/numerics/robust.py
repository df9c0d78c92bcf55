"""Weights that make means and covariances resist outlying records."""

import numpy as np

from dnaclass.numerics.covariance import Whitener
from dnaclass.numerics.moments import Moments
from dnaclass.numerics.rules import squared_norms
from dnaclass.runtime.arrays import Flags, Floats, Ints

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
