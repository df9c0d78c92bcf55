"""Where a method's boundaries cross the drawing plane."""

from dataclasses import dataclass

import numpy as np

from dnaclass.families.interface import Scorer
from dnaclass.model.fitted import FittedModel
from dnaclass.runtime.arrays import Flags, Floats, Ints

_PROBES = np.array([[0.0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1]])


@dataclass
class Slice:
    """A rule's costs within the plane. They are quadratic there, so six points fix them."""

    scale: Floats  # (2,)
    coefficients: Floats  # (6, classes)
    is_exact: bool  # leaving the plane changes no call

    @classmethod
    def of(cls, model: FittedModel, method: str) -> "Slice | None":
        """None for a method that does not work on the plane's features."""
        scorer, drawn, plane = model.classifier(method).scorer, model.drawn_scorer, model.plane
        if (
            not (scorer.features and drawn.features)
            or scorer.features.names != drawn.features.names
        ):
            return None
        spread = plane.points.std(axis=0)
        scale = np.where(spread > 0, spread, 1)
        probes = plane.lift(_PROBES * scale, model.anatomy.means)
        if not np.isfinite(costs := scorer.costs_at(probes)).all():
            return None
        coefficients = np.linalg.solve(_terms(_PROBES), costs)
        return cls(scale, coefficients, _is_exact(scorer, model, probes))

    def costs(self, points: Floats) -> Floats:
        return _terms(points / self.scale) @ self.coefficients

    def misplaces(self, points: Floats, nearest: Ints) -> Flags:
        """Which records the slice would put in a class that the method did not."""
        is_call = (nearest >= 0) & (nearest < self.coefficients.shape[1])
        return is_call & (self.costs(points).argmin(axis=1) != nearest)  # type: ignore[no-any-return]


def _terms(points: Floats) -> Floats:
    x, y = points[..., 0], points[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)


def _is_exact(scorer: Scorer, model: FittedModel, probes: Floats) -> bool:
    """Whether arbitrary points have the same gaps between costs as their shadows in the plane."""
    away = probes + np.random.default_rng(0).normal(size=probes.shape) * probes.std(axis=0).mean()
    shadows = model.plane.lift(model.plane.place(away), model.anatomy.means)
    off, on = np.diff(scorer.costs_at(away)), np.diff(scorer.costs_at(shadows))
    return bool(np.abs(off - on).max() <= 1e-7 * np.abs(off).max())
